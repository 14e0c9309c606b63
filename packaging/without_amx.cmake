# GCC 12 gets the AMX code of this CPU variant wrong: on Linux it dies with SIGILL, and for Windows it does
# not assemble. ggml has no switch for one variant, so this empties it. Such CPUs take an AVX-512 variant.
function(empty_amx_variant)
    file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/empty.c" CONTENT "typedef int nothing;\n")
    set_property(TARGET ggml-cpu-sapphirerapids PROPERTY SOURCES "${CMAKE_BINARY_DIR}/empty.c")
endfunction()

if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
    cmake_language(DEFER CALL empty_amx_variant)
endif()
