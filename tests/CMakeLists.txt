find_package(doctest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  support/*.cpp host/*.cpp language/*.cpp kernels/*.cpp compiler/*.cpp runtime/*.cpp fuzz/*.cpp
  gpu/*.cpp)
add_executable(tilejit_tests ${sources})
target_include_directories(tilejit_tests PRIVATE .)
target_include_directories(tilejit_tests SYSTEM PRIVATE ${TILEJIT_CUDA_INCLUDE_DIR})
target_link_libraries(tilejit_tests PRIVATE ${tilejit_layers} doctest::doctest)
target_compile_definitions(tilejit_tests PRIVATE
  TILEJIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TILEJIT_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
# The tests themselves need little speed, and are many; the simulator needs all it can get.
file(GLOB_RECURSE suites language/*.cpp kernels/*.cpp compiler/*.cpp runtime/*.cpp fuzz/*.cpp
  gpu/*.cpp support/main.cpp)
set_source_files_properties(${suites} PROPERTIES COMPILE_OPTIONS -O0)

function(add_suite name folder device)
  add_test(NAME ${name} COMMAND tilejit_tests --device=${device} --source-file=*/tests/${folder})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT TILEJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endfunction()

foreach(device cpu host gpu)
  foreach(folder language kernels)
    add_suite(${folder}.${device} ${folder}/* ${device})
  endforeach()
endforeach()
add_suite(compiler compiler/* cpu)
add_suite(runtime.cpu runtime/* cpu)
add_suite(runtime.gpu runtime/* gpu)
add_suite(driver.gpu gpu/* gpu)
add_suite(fuzz.host fuzz/* host)
add_suite(fuzz.gpu fuzz/* gpu)

# The examples, the tools and the installed package, as users run them.
find_package(Python3 COMPONENTS Interpreter)
if(TILEJIT_BUILD_EXAMPLES AND Python3_FOUND)
  foreach(device cpu gpu)
    add_test(NAME programs.${device} COMMAND Python3::Interpreter
      ${CMAKE_CURRENT_SOURCE_DIR}/programs/run.py ${PROJECT_BINARY_DIR} ${device})
    set_tests_properties(programs.${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
      ENVIRONMENT TILEJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
  endforeach()
endif()
