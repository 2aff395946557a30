// What a variant takes for granted, and the checks of it.

#include <stdarg.h>
#include <stdio.h>

typedef struct {
  const tilejit_tensor* tensor;
  int64_t number; // of any other argument; for a float, its bits
} tj_argument;

typedef struct {
  bool is_constant;
  int64_t constant;
  // The rest is for tensors.
  tilejit_dtype dtype;
  int rank, element_bytes, alignment;
  int extent_divisors[8], stride_divisors[8]; // 0 for a stride of 1
  int64_t most_extent, most_stride;
  bool needs_tensor_map, may_overlap_itself;
  uint64_t apart_from; // a mask of arguments
  int same_as;
} tj_facts;

__attribute__((format(printf, 1, 2))) static const char* tj_say(const char* format, ...) {
  static _Thread_local char message[256];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  return message;
}

static int64_t tj_distance(int64_t stride) { return stride < 0 ? -stride : stride; }

// The address of the lowest byte, or of the one after the highest. Both are 0 if there is none.
static uintptr_t tj_edge(const tilejit_tensor* x, int element_bytes, bool is_end) {
  int64_t offset = is_end;
  for (int axis = 0; axis < x->rank; ++axis) {
    if (x->shape[axis] == 0) return 0;
    if ((x->strides[axis] > 0) == is_end) offset += (x->shape[axis] - 1) * x->strides[axis];
  }
  return (uintptr_t)x->data + offset * element_bytes;
}

// The same, without the axes whose strides are multiples of `period` bytes.
static int64_t tj_edge_within(const tilejit_tensor* x, int element_bytes, bool is_end,
                              int64_t period) {
  tilejit_tensor rest = *x;
  for (int axis = 0; axis < x->rank; ++axis)
    if (x->shape[axis] == 1 || x->strides[axis] * element_bytes % period == 0)
      rest.strides[axis] = 0;
  return (int64_t)tj_edge(&rest, element_bytes, is_end);
}

// Whether the two lie apart modulo some stride of `x`, as the halves of each row do.
static bool tj_interleave(const tilejit_tensor* x, int x_bytes, const tilejit_tensor* y,
                          int y_bytes) {
  for (int axis = 0; axis < x->rank; ++axis) {
    if (x->shape[axis] == 1 || x->strides[axis] == 0) continue;
    const int64_t period = tj_distance(x->strides[axis]) * x_bytes;
    const int64_t x_first = tj_edge_within(x, x_bytes, false, period),
                  y_first = tj_edge_within(y, y_bytes, false, period);
    const int64_t gap = ((y_first - x_first) % period + period) % period;
    if (tj_edge_within(x, x_bytes, true, period) - x_first <= gap &&
        gap + tj_edge_within(y, y_bytes, true, period) - y_first <= period)
      return true;
  }
  return false;
}

// Each axis must step over all that the axes of smaller stride cover.
static bool tj_overlaps_itself(const tilejit_tensor* x) {
  for (int axis = 0; axis < x->rank; ++axis) {
    const int64_t stride = tj_distance(x->strides[axis]);
    int64_t covered = 0;
    for (int other = 0; other < x->rank; ++other) {
      if (x->shape[other] == 0) return false;
      if (other != axis && tj_distance(x->strides[other]) <= stride)
        covered += tj_distance(x->strides[other]) * (x->shape[other] - 1);
    }
    if (x->shape[axis] > 1 && stride <= covered) return true;
  }
  return false;
}

static bool tj_is_same(const tilejit_tensor* x, const tilejit_tensor* y) {
  for (int axis = 0; axis < x->rank; ++axis)
    if (x->shape[axis] != y->shape[axis] || x->strides[axis] != y->strides[axis]) return false;
  return x->data == y->data;
}

static const char* tj_check_axis(const tilejit_tensor* x, const tj_facts* facts, int i, int axis) {
  const long long extent = x->shape[axis], stride = x->strides[axis];
  const long long most = facts->needs_tensor_map ? 1 << 30 : facts->most_extent;
  const int divisor = facts->stride_divisors[axis];
  if (extent < facts->needs_tensor_map || extent > most)
    return tj_say("argument %d: extent %d must be from %d to %lld, not %lld", i, axis,
                  facts->needs_tensor_map, most, extent);
  if (extent % facts->extent_divisors[axis])
    return tj_say("argument %d: extent %d must be a multiple of %d, not %lld", i, axis,
                  facts->extent_divisors[axis], extent);
  if (extent == 1) return NULL;
  if (divisor == 0 && stride != 1)
    return tj_say("argument %d: stride %d must be 1, not %lld", i, axis, stride);
  if (divisor != 0 && stride % divisor)
    return tj_say("argument %d: stride %d must be a multiple of %d, not %lld", i, axis, divisor,
                  stride);
  if (stride > facts->most_stride || stride < (facts->needs_tensor_map ? 1 : -facts->most_stride))
    return tj_say("argument %d: stride %d is out of range, at %lld", i, axis, stride);
  return NULL;
}

static const char* tj_check_argument(const tj_argument* arguments, const tj_facts* all, int i) {
  const tj_facts* facts = &all[i];
  const tilejit_tensor* x = arguments[i].tensor;
  if (facts->is_constant && arguments[i].number != facts->constant)
    return tj_say("argument %d must be %lld, not %lld", i, (long long)facts->constant,
                  (long long)arguments[i].number);
  if (!x) return NULL;
  if (x->dtype != facts->dtype || x->rank != facts->rank)
    return tj_say("argument %d must have dtype %d and rank %d, not %d and %d", i, facts->dtype,
                  facts->rank, x->dtype, x->rank);
  if ((uintptr_t)x->data % facts->alignment)
    return tj_say("argument %d must be aligned to %d bytes", i, facts->alignment);
  for (int axis = 0; axis < x->rank; ++axis) {
    const char* error = tj_check_axis(x, facts, i, axis);
    if (error) return error;
  }
  const uintptr_t first = tj_edge(x, facts->element_bytes, false),
                  end = tj_edge(x, facts->element_bytes, true);
  if (!x->data && first != end) return tj_say("argument %d has a null pointer", i);
  if (!facts->may_overlap_itself && tj_overlaps_itself(x))
    return tj_say("argument %d must not overlap itself", i);
  if (!tj_is_same(x, arguments[facts->same_as].tensor))
    return tj_say("argument %d must be the same view as argument %d", i, facts->same_as);
  for (int j = 0; j < i; ++j) {
    const tilejit_tensor* y = arguments[j].tensor;
    if (facts->apart_from >> j & 1 && first < tj_edge(y, all[j].element_bytes, true) &&
        end > tj_edge(y, all[j].element_bytes, false) &&
        !tj_interleave(x, facts->element_bytes, y, all[j].element_bytes) &&
        !tj_interleave(y, all[j].element_bytes, x, facts->element_bytes))
      return tj_say("argument %d must not overlap argument %d", i, j);
  }
  return NULL;
}
