find_package(nlohmann_json QUIET)
if(NOT nlohmann_json_FOUND)
  message(STATUS "Leaving out examples/llama, which needs nlohmann's JSON library")
  return()
endif()
add_executable(llama checkpoint.cpp kernels.cpp main.cpp model.cpp)
target_link_libraries(llama PRIVATE tilejit_example_support nlohmann_json::nlohmann_json)
# The host only builds graphs, and JSON is slow to optimise.
target_compile_options(llama PRIVATE -O0)
