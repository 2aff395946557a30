# The programs only trace, so they need no speed of their own, and they build fastest as one file.
file(GLOB programs CONFIGURE_DEPENDS programs/*.cpp)
add_library(tilejit_bench MODULE binding.cpp ${programs})
target_compile_options(tilejit_bench PRIVATE -O0)
set_target_properties(tilejit_bench PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(tilejit_bench PRIVATE tilejit::tilejit)

add_executable(overheads overheads.cpp)
target_include_directories(overheads SYSTEM PRIVATE ${TILEJIT_CUDA_INCLUDE_DIR})
target_link_libraries(overheads PRIVATE tilejit::tilejit tilejit_fmt ${CMAKE_DL_LIBS})
