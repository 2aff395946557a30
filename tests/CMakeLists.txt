find_package(doctest REQUIRED)

# The simulator needs all the speed that it can get. The generators and the suites need little.
file(GLOB simulator CONFIGURE_DEPENDS host/*.cpp support/files.cpp support/mismatch.cpp)
add_library(tilejit_simulator OBJECT ${simulator})
target_include_directories(tilejit_simulator PUBLIC .)
target_include_directories(tilejit_simulator SYSTEM PUBLIC ${TILEJIT_CUDA_INCLUDE_DIR})
target_link_libraries(tilejit_simulator PUBLIC ${tilejit_layers})
target_compile_definitions(tilejit_simulator PUBLIC TILEJIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  TILEJIT_HOST_COMPILER="${CMAKE_CXX_COMPILER}" TILEJIT_CUDA_HEADERS="${TILEJIT_CUDA_INCLUDE_DIR}")
set_source_files_properties(host/host_device.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS TILEJIT_HOST_FLAGS="$<$<CXX_COMPILER_ID:GNU>:-fstack-reuse=none>")
# A fortified longjmp refuses to change stacks.
set_source_files_properties(host/fibers.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -U_FORTIFY_SOURCE)

file(GLOB generators CONFIGURE_DEPENDS fuzz/generators/*.cpp)
add_library(tilejit_generators OBJECT ${generators})
target_link_libraries(tilejit_generators PUBLIC tilejit_simulator)
target_compile_options(tilejit_generators PRIVATE -O0)
set_source_files_properties(fuzz/generators/body.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set(test_libraries tilejit_generators tilejit_simulator ${tilejit_layers})

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
list(REMOVE_ITEM support ${simulator})
add_library(tilejit_test_support OBJECT ${support})
target_link_libraries(tilejit_test_support PUBLIC tilejit_simulator doctest::doctest)

file(GLOB suites CONFIGURE_DEPENDS main.cpp
  language/*.cpp kernels/*.cpp compiler/*.cpp runtime/*.cpp fuzz/*.cpp gpu/*.cpp mock/*.cpp export/*.cpp)
add_executable(tilejit_tests ${suites})
target_link_libraries(tilejit_tests PRIVATE tilejit_test_support ${test_libraries})
target_compile_options(tilejit_tests PRIVATE -O0)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB soak CONFIGURE_DEPENDS soak/*.cpp)
add_executable(soak ${soak})
target_link_libraries(soak PRIVATE ${test_libraries})

# A libcuda.so.1 with two GPUs that run nothing.
add_library(tilejit_mock_driver SHARED mock/driver/libcuda.cpp)
target_include_directories(tilejit_mock_driver SYSTEM PRIVATE ${TILEJIT_CUDA_INCLUDE_DIR})
target_link_libraries(tilejit_mock_driver PRIVATE tilejit_fmt ${CMAKE_DL_LIBS})
set_target_properties(tilejit_mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)

add_library(tilejit_dlpack_probe MODULE programs/dlpack_probe.cpp)
target_link_libraries(tilejit_dlpack_probe PRIVATE tilejit::tilejit)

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
add_suite(export.gpu export/* gpu)
add_suite(export.mock export/* gpu)
add_suite(driver.mock mock/* gpu)
set_tests_properties(export.mock driver.mock PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/mock)
add_suite(fuzz.host fuzz/* host)
add_suite(fuzz.gpu fuzz/* gpu)
add_suite(empty_filter nothing/* cpu)
set_tests_properties(empty_filter PROPERTIES WILL_FAIL ON)

add_test(NAME soak.gpu COMMAND soak --programs 50 --launches 1000)
add_test(NAME soak.host COMMAND soak --device=host --programs 5 --launches 10 --only products)
add_test(NAME soak.catches COMMAND soak --device=host --programs 1 --launches 2 --only products
  --without "fence_async();")
set_tests_properties(soak.gpu soak.host soak.catches PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
set_tests_properties(soak.host soak.catches PROPERTIES ENVIRONMENT TILEJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
set_tests_properties(soak.catches PROPERTIES PASS_REGULAR_EXPRESSION "seed 0: a missing proxy fence")

# The examples, the tools and the installed package, as users run them.
find_package(Python3 COMPONENTS Interpreter)
if(TILEJIT_BUILD_EXAMPLES AND Python3_FOUND)
  foreach(device cpu gpu)
    add_test(NAME programs.${device} COMMAND Python3::Interpreter
      ${CMAKE_CURRENT_SOURCE_DIR}/programs/run.py ${PROJECT_BINARY_DIR} ${device})
    set_tests_properties(programs.${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
      ENVIRONMENT TILEJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
  endforeach()
  # The longest go first.
  set_tests_properties(programs.cpu compiler language.host fuzz.host PROPERTIES COST 100)
endif()
