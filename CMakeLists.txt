cmake_minimum_required(VERSION 3.22)
project(tilejit VERSION 0.1.0 LANGUAGES C CXX)

option(TILEJIT_BUILD_TESTS "Build the test suites" ${PROJECT_IS_TOP_LEVEL})
option(TILEJIT_BUILD_EXAMPLES "Build the examples and the benchmark library" ${PROJECT_IS_TOP_LEVEL})
option(TILEJIT_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(TILEJIT_WERROR "Treat warnings as errors" OFF)
set(TILEJIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
endif()
# Inside a project that has no build type, the compiler would be several times slower.
if(NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
  add_compile_options("$<$<CONFIG:>:-O2;-DNDEBUG>")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

add_compile_options(-Wall -Wextra -ffp-contract=off -fno-semantic-interposition
  $<$<BOOL:${TILEJIT_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict -Wno-stringop-overflow) # false alarms in std::string: GCC bug 105329
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-maybe-uninitialized) # false alarms in llvm::SmallVector
endif()
if(TILEJIT_SANITIZE)
  add_compile_options(-fsanitize=${TILEJIT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TILEJIT_SANITIZE})
  add_compile_definitions(TILEJIT_SANITIZED)
endif()

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)

# A layer sees its own headers and those of the layers that it names, and no others.
function(tilejit_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(tilejit_${name} OBJECT ${sources})
  target_include_directories(tilejit_${name} PUBLIC ${name} include)
  target_link_libraries(tilejit_${name} PUBLIC ${ARGN})
  target_precompile_headers(tilejit_${name} PRIVATE dsl/support.h <fmt/ranges.h> <functional>)
endfunction()

tilejit_layer(dsl tilejit_llvm tilejit_fmt)
tilejit_layer(codegen tilejit_dsl)
include(cmake/codegen_folders.cmake)
tilejit_embed(tilejit_codegen codegen/device/*.cuh)
tilejit_layer(runtime tilejit_codegen)
tilejit_embed(tilejit_runtime runtime/export/c/*.h)
include(cmake/cuda_headers.cmake)
# The interpreter's matrix product is the one loop that needs vectorising.
set_source_files_properties(runtime/cpu/tiles.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)
# Clang cannot read LLVM 14's JSON.h as C++20.
set_source_files_properties(runtime/tuning/choices.cpp PROPERTIES
  COMPILE_OPTIONS -std=c++17 SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)

# The ready kernels see the public headers only, as a user's kernels do.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
add_library(tilejit_kernels OBJECT ${kernel_sources})
target_include_directories(tilejit_kernels PUBLIC include)
target_link_libraries(tilejit_kernels PRIVATE tilejit_fmt)

set(tilejit_layers tilejit_dsl tilejit_codegen tilejit_runtime tilejit_kernels)
add_library(tilejit SHARED)
add_library(tilejit::tilejit ALIAS tilejit)
target_link_libraries(tilejit PRIVATE ${tilejit_layers})
target_include_directories(tilejit PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(tilejit PUBLIC cxx_std_20)
# Our copy of LLVM stays private, so that a process can hold another.
target_link_options(tilejit PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map LINKER:--gc-sections)
include(cmake/soname.cmake)

include(cmake/install.cmake)
if(TILEJIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TILEJIT_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(TILEJIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
