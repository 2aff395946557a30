add_library(tilejit_bench MODULE binding.cpp)
target_link_libraries(tilejit_bench PRIVATE tilejit::tilejit)
