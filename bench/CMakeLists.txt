add_library(tilejit_bench MODULE binding.cpp)
target_link_libraries(tilejit_bench PRIVATE tilejit::tilejit)

add_executable(overheads overheads.cpp)
target_include_directories(overheads SYSTEM PRIVATE ${TILEJIT_CUDA_INCLUDE_DIR})
target_link_libraries(overheads PRIVATE tilejit::tilejit tilejit_fmt ${CMAKE_DL_LIBS})
