set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

# GCC spills AVX registers with aligned moves, but cannot align the Windows stack for them (GCC bug 54412).
set(shared_flags "-D_WIN32_WINNT=0x0A00 -Wa,-muse-unaligned-vector-move")
set(CMAKE_C_FLAGS_INIT "${shared_flags} -include \"${CMAKE_CURRENT_LIST_DIR}/power_throttling.h\"")
set(CMAKE_CXX_FLAGS_INIT "${shared_flags}")
