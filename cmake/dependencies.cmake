find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# Programs must not need libfmt where they run. Using only its headers achieves that but triples the
# build time, so the version that Debian 12 and Ubuntu 24.04 have is compiled once instead.
if(fmt_VERSION MATCHES "^9\\.")
  add_library(tilejit_fmt STATIC cmake/fmt.cpp)
  target_include_directories(tilejit_fmt SYSTEM PUBLIC
    $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  add_library(tilejit_fmt INTERFACE)
  target_link_libraries(tilejit_fmt INTERFACE fmt::fmt-header-only)
endif()

# LLVM's own CMake package demands every library that any part of LLVM links, so ask llvm-config.
find_program(TILEJIT_LLVM_CONFIG REQUIRED NAMES llvm-config
  llvm-config-19 llvm-config-18 llvm-config-17 llvm-config-16 llvm-config-15 llvm-config-14)
function(ask_llvm variable)
  execute_process(COMMAND ${TILEJIT_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
    COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm(llvm_headers --includedir)
ask_llvm(llvm_archives --link-static --libfiles support)
ask_llvm(llvm_system_libraries --link-static --system-libs support)
list(FILTER llvm_system_libraries INCLUDE REGEX "tinfo|curses")
# For a cross build: where the target's copy of the same LLVM has been unpacked.
list(TRANSFORM llvm_headers PREPEND "${TILEJIT_LLVM_SYSROOT}")
list(TRANSFORM llvm_archives PREPEND "${TILEJIT_LLVM_SYSROOT}")

add_library(tilejit_llvm INTERFACE)
target_include_directories(tilejit_llvm SYSTEM INTERFACE ${llvm_headers})
target_link_libraries(tilejit_llvm INTERFACE
  ${llvm_archives} ${llvm_system_libraries} Threads::Threads ${CMAKE_DL_LIBS})

# Only the headers are needed to build: libcuda and NVRTC are opened at run time.
set(downloaded_cuda ${PROJECT_SOURCE_DIR}/.deps/nvidia/cu13)
find_path(TILEJIT_CUDA_INCLUDE_DIR nvrtc.h
  HINTS ${downloaded_cuda} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
  PATH_SUFFIXES include nvidia/cu13/include)
if(NOT TILEJIT_CUDA_INCLUDE_DIR OR NOT EXISTS ${TILEJIT_CUDA_INCLUDE_DIR}/cuda.h)
  unset(TILEJIT_CUDA_INCLUDE_DIR CACHE)
  message(FATAL_ERROR "cuda.h and nvrtc.h were not found. Run ./dev setup, or set CUDA_HOME.")
endif()
get_filename_component(TILEJIT_CUDA_ROOT ${TILEJIT_CUDA_INCLUDE_DIR} DIRECTORY)
