// Choosing a variant, loading it and launching it.

#include <pthread.h>
#include <string.h>

typedef enum { TJ_POINTER, TJ_EXTENT, TJ_STRIDE, TJ_SCALAR, TJ_GRID, TJ_MAP, TJ_END } tj_kind;

// A parameter of the CUDA kernel, or a number that the kernel assumes something of.
typedef struct {
  tj_kind kind;
  int argument, axis;
  int64_t divisor;
  bool is_unsigned;
  // For a tensor map. Each axis in the mask `sliced` is cut to one box, and a further axis says
  // where that box lies.
  int map_axes[5], box[5], swizzle, sliced;
  CUtensorMapDataType type;
} tj_input;

enum { TJ_MOST_DEVICES = 64 };

typedef struct {
  int sm;
  bool needs_this_sm;
  const unsigned char* image;
  const char* symbol;
  int threads, shared_bytes;
  const tj_facts* facts;
  const tj_input *parameters, *assumptions; // each up to a TJ_END

  int64_t most_grid[3];
  int written_tile[3], chosen_tile[3]; // along each axis of the grid
  int pack[3], parts, cluster;
  int waves; // the most times that a persistent grid fills the GPU; 0 for any other
  // Every `overhang_parts` parts cover `overhang_elements` of this extent, unless those are 0.
  tj_input overhang;
  int64_t overhang_elements, overhang_parts;

  CUkernel kernel;
  _Atomic int resident[TJ_MOST_DEVICES]; // 0 until it is known, and -1 where it cannot run
} tj_variant;

typedef struct {
  CUstream stream;
  const int64_t* grid;
  const tj_argument* arguments;
  int count;
} tj_call;

#define TJ_TRY(call)                                                                               \
  do {                                                                                             \
    const CUresult result = (call);                                                                \
    const char* name = "an unknown error";                                                         \
    if (result == CUDA_SUCCESS) break;                                                             \
    cuGetErrorName(result, &name);                                                                 \
    return tj_say("%.*s failed with %s", (int)strcspn(#call, "("), #call, name);                   \
  } while (0)

static int64_t tj_value(const tj_call* call, const tj_input* input) {
  if (input->kind == TJ_GRID) return call->grid[input->axis];
  if (input->kind == TJ_SCALAR) return call->arguments[input->argument].number;
  const tilejit_tensor* x = call->arguments[input->argument].tensor;
  if (input->kind == TJ_POINTER) return (intptr_t)x->data;
  if (input->kind == TJ_EXTENT) return x->shape[input->axis];
  return x->shape[input->axis] == 1 ? 0 : x->strides[input->axis];
}

static int64_t tj_cdiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

static int64_t tj_blocks(const tj_variant* variant, const tj_call* call) {
  int64_t blocks = variant->parts;
  if (variant->overhang_elements) {
    const int64_t groups = tj_cdiv(tj_value(call, &variant->overhang), variant->overhang_elements);
    if (groups < blocks / variant->overhang_parts)
      blocks = (groups ? groups : 1) * variant->overhang_parts;
  }
  for (int axis = 0; axis < 3 && blocks <= INT32_MAX; ++axis)
    blocks *= tj_cdiv(call->grid[axis] * variant->written_tile[axis],
                      (int64_t)variant->chosen_tile[axis] * variant->pack[axis]);
  return blocks;
}

static const char* tj_check(const tj_variant* variant, const tj_call* call) {
  for (int i = 0; i < call->count; ++i) {
    const char* error = tj_check_argument(call->arguments, variant->facts, i);
    if (error) return error;
  }
  for (int axis = 0; axis < 3; ++axis)
    if (call->grid[axis] < 0 || call->grid[axis] > variant->most_grid[axis])
      return tj_say("axis %d of the grid must be from 0 to %lld, not %lld", axis,
                    (long long)variant->most_grid[axis], (long long)call->grid[axis]);
  if (tj_blocks(variant, call) > INT32_MAX) return "the grid needs 2^31 CUDA blocks or more";
  for (const tj_input* input = variant->assumptions; input->kind != TJ_END; ++input) {
    const int64_t value = tj_value(call, input);
    if (input->is_unsigned ? (uint64_t)value % input->divisor != 0 : value % input->divisor != 0)
      return tj_say("assume_div_by is false: %lld is not a multiple of %lld", (long long)value,
                    (long long)input->divisor);
  }
  return NULL;
}

static const char* tj_load(tj_variant* variant, CUdevice device) {
  int major = 0, minor = 0, shared_bytes = 0, sms = 0, blocks = 0;
  TJ_TRY(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  TJ_TRY(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  TJ_TRY(cuDeviceGetAttribute(&sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  TJ_TRY(cuDeviceGetAttribute(&shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                              device));
  if (major != variant->sm / 10 || minor < variant->sm % 10 ||
      (variant->needs_this_sm && minor != variant->sm % 10) ||
      shared_bytes < variant->shared_bytes) {
    variant->resident[device] = -1;
    return NULL;
  }
  if (!variant->kernel) {
    CUlibrary library = NULL;
    TJ_TRY(cuLibraryLoadData(&library, variant->image, NULL, NULL, 0, NULL, NULL, 0));
    TJ_TRY(cuLibraryGetKernel(&variant->kernel, library, variant->symbol));
  }
  CUfunction function = NULL;
  TJ_TRY(cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              variant->shared_bytes, variant->kernel, device));
  TJ_TRY(cuKernelGetFunction(&function, variant->kernel));
  TJ_TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, variant->threads,
                                                     variant->shared_bytes));
  variant->resident[device] = (blocks ? blocks : 1) * sms;
  return NULL;
}

static const char* tj_load_once(tj_variant* variant, CUdevice device) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  if (variant->resident[device]) return NULL;
  // Loading must not end a graph capture that is under way.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuThreadExchangeStreamCaptureMode(&mode);
  pthread_mutex_lock(&mutex);
  const char* error = variant->resident[device] ? NULL : tj_load(variant, device);
  pthread_mutex_unlock(&mutex);
  cuThreadExchangeStreamCaptureMode(&mode);
  return error;
}

static const char* tj_encode(CUtensorMap* map, const tj_input* input, const tilejit_tensor* x,
                             int element_bytes) {
  const cuuint32_t every_element[5] = {1, 1, 1, 1, 1};
  cuuint32_t box[5] = {1, 1, 1, 1, 1};
  cuuint64_t extents[5], strides[5];
  char* base = x->data;
  int rank = x->rank;
  for (int i = 0; i < x->rank; ++i) {
    extents[i] = x->shape[input->map_axes[i]];
    strides[i] = extents[i] == 1 ? 16 : x->strides[input->map_axes[i]] * element_bytes;
    box[i] = input->box[i];
    if (!(input->sliced >> i & 1)) continue;
    extents[rank] = extents[i] + 1;
    extents[i] = box[i];
    strides[rank++] = strides[i];
    base -= box[i] * strides[i];
  }
  static const CUtensorMapSwizzle swizzles[] = {
      CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B,
      CU_TENSOR_MAP_SWIZZLE_128B};
  TJ_TRY(cuTensorMapEncodeTiled(map, input->type, rank, base, extents, strides + 1, box,
                                every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                swizzles[input->swizzle ? __builtin_ctz(input->swizzle / 16) : 0],
                                CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return NULL;
}

static const char* tj_launch(const tj_variant* variant, const tj_call* call, int resident) {
  int64_t blocks = tj_blocks(variant, call);
  if (blocks == 0) return NULL;
  const int64_t most = tj_cdiv(resident, variant->cluster) * variant->cluster * variant->waves;
  if (most && blocks > most) blocks = most;

  _Alignas(128) CUtensorMap maps[TJ_MOST_MAPS];
  int64_t values[TJ_MOST_PARAMETERS];
  void* pointers[TJ_MOST_PARAMETERS];
  for (int i = 0; variant->parameters[i].kind != TJ_END; ++i) {
    const tj_input* input = &variant->parameters[i];
    if (input->kind != TJ_MAP) {
      values[i] = tj_value(call, input); // narrower parameters are read from the low bytes
      pointers[i] = &values[i];
      continue;
    }
    pointers[i] = &maps[i]; // they come first
    const char* error = tj_encode(&maps[i], input, call->arguments[input->argument].tensor,
                                  variant->facts[input->argument].element_bytes);
    if (error) return error;
  }
  TJ_TRY(cuLaunchKernel((CUfunction)variant->kernel, blocks, 1, 1, variant->threads, 1, 1,
                        variant->shared_bytes, call->stream, pointers, NULL));
  return NULL;
}

static const char* tj_dispatch(tj_variant* variants, int count, const tj_call* call) {
  CUdevice device = 0;
  if (cuCtxGetDevice(&device) != CUDA_SUCCESS)
    return "this thread has no CUDA context; call cudaSetDevice or cuCtxSetCurrent first";
  if (device >= TJ_MOST_DEVICES) return "only the first 64 GPUs can be used";
  const tj_variant* first_for_device = NULL;
  for (tj_variant* variant = variants; variant < variants + count; ++variant) {
    const char* error = tj_load_once(variant, device);
    if (error) return error;
    if (variant->resident[device] < 0) continue;
    if (!tj_check(variant, call)) return tj_launch(variant, call, variant->resident[device]);
    if (!first_for_device) first_for_device = variant;
  }
  return first_for_device ? tj_check(first_for_device, call)
                          : "no variant was exported for this GPU; export one for its target";
}
