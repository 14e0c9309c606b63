# GCC 12 gets ggml's AMX code wrong: on Linux it crashes at the first model, and for Windows it does not assemble.
# ggml has no switch for it, so this runs once its targets exist. Such CPUs use AVX-512 instead.
function(leave_out_amx)
    if(TARGET ggml-cpu-sapphirerapids)
        file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/empty.c" CONTENT "typedef int nothing;\n")
        set_property(TARGET ggml-cpu-sapphirerapids PROPERTY SOURCES "${CMAKE_BINARY_DIR}/empty.c")
    elseif(TARGET ggml-cpu AND NOT MSVC)
        include(CheckCCompilerFlag)
        check_c_compiler_flag(-mno-amx-tile COMPILER_KNOWS_AMX)
        if(COMPILER_KNOWS_AMX)
            target_compile_options(ggml-cpu PRIVATE -mno-amx-tile -mno-amx-int8 -mno-amx-bf16)
        endif()
    endif()
endfunction()

if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
    cmake_language(DEFER CALL leave_out_amx)
endif()
