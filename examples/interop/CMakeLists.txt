# These need more of CUDA than tilejit does, and are left out where that is missing.
find_package(CUDAToolkit QUIET)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})

if(TARGET CUDA::cublas AND TARGET CUDA::cudart)
  add_executable(beside_cublas beside_cublas.cpp)
  target_link_libraries(beside_cublas PRIVATE tilejit_example_support CUDA::cublas CUDA::cudart)
endif()

if(TARGET CUDA::cudart AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  add_executable(sharded_matmul sharded_matmul.cpp)
  target_include_directories(sharded_matmul SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(sharded_matmul PRIVATE tilejit_example_support ${NCCL_LIBRARY} CUDA::cudart)
endif()
