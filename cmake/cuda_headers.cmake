# Gives the runtime CUDA's headers, and the names of the device attributes that they declare.
set(definition "CU_DEVICE_ATTRIBUTE_([A-Z0-9_]+) *= *([0-9]+)")
file(READ ${TILEJIT_CUDA_INCLUDE_DIR}/cuda.h header)
string(REGEX MATCHALL "\n *${definition}" attributes "${header}")
set(rows "")
foreach(line IN LISTS attributes)
  string(REGEX MATCH "${definition}" match "${line}")
  string(APPEND rows "{\"${CMAKE_MATCH_1}\", ${CMAKE_MATCH_2}},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/device_attributes.inc CONTENT "@rows@" @ONLY)

target_include_directories(tilejit_runtime PRIVATE ${PROJECT_BINARY_DIR}/embedded)
target_include_directories(tilejit_runtime SYSTEM PRIVATE ${TILEJIT_CUDA_INCLUDE_DIR})
target_compile_definitions(tilejit_runtime PRIVATE TILEJIT_CUDA_ROOT="${TILEJIT_CUDA_ROOT}"
  TILEJIT_NVRTC_12_ROOT="${PROJECT_SOURCE_DIR}/.deps/cu12/nvidia/cuda_nvrtc") # see ./dev setup
