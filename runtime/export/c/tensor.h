#ifndef TILEJIT_TENSOR_DEFINED
#define TILEJIT_TENSOR_DEFINED

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

// clang-format off
typedef enum {
  TILEJIT_BOOL, TILEJIT_I8, TILEJIT_I16, TILEJIT_I32, TILEJIT_I64, TILEJIT_U8, TILEJIT_U16,
  TILEJIT_U32, TILEJIT_U64, TILEJIT_F8E4M3, TILEJIT_F8E5M2, TILEJIT_F16, TILEJIT_BF16, TILEJIT_TF32,
  TILEJIT_F32, TILEJIT_F64
} tilejit_dtype;
// clang-format on

typedef struct {
  void* data; // on the GPU
  tilejit_dtype dtype;
  int rank;
  int64_t shape[8];
  int64_t strides[8]; // in elements
} tilejit_tensor;

#endif
