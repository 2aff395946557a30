#include "notice.h"
#include "operands.h"
#include "tilejit/reduce.h"

namespace tilejit {
namespace {

using namespace dsl;

DType accumulator_type(DType operands) {
  if (ir::is_float(operands)) return operands == f64 ? f64 : f32;
  return size_of(operands) < 4 ? i32 : operands;
}

ArrayRef<int64_t> batch_of(const Value* x) { return ArrayRef<int64_t>(x->type.shape).drop_back(2); }

bool suits_tensor_cores(DType dtype) {
  return ir::is_narrow_float(dtype) || dtype == i8 || dtype == u8;
}

/// Tensor cores take i8 with u8, and one fp8 type with the other, as they are.
bool are_mixed_bytes(const Operand& a, const Operand& b) {
  const auto is_pair = [&](DType x, DType y) {
    return value_of(a)->type.dtype == x && value_of(b)->type.dtype == y;
  };
  return is_pair(i8, u8) || is_pair(u8, i8) || is_pair(f8e4m3, f8e5m2) || is_pair(f8e5m2, f8e4m3);
}

void give_notices(DType left, DType right, DType common, Location at) {
  if (!suits_tensor_cores(common) && (suits_tensor_cores(left) || suits_tensor_cores(right)))
    notice(at, Notice::product,
           "an mma of {} and {} is done in {}, off the tensor cores; astype both to {} for speed, "
           "or both to {} if that is meant",
           left, right, common, suits_tensor_cores(left) ? left : right, common);
  constexpr int most_unrolled = 16;
  if (++Tracer::current(at).products[{at.file, at.line}] == most_unrolled + 1)
    notice(at, Notice::unroll,
           "this mma is traced more than {} times: a native loop unrolls, compiles slowly and is "
           "not pipelined; write for (Tile k : tj::range(n))",
           most_unrolled);
}

} // namespace

Tile mma(const Operand& a, const Operand& b, const Operand& acc) {
  ir::Builder build = builder(a);
  const bool is_mixed = are_mixed_bytes(a, b);
  const DType dtype = is_mixed ? value_of(a)->type.dtype : common_type({&a, &b}, i32),
              wide = accumulator_type(dtype);
  Value *left = widened(a, dtype, ""), *right = is_mixed ? value_of(b) : widened(b, dtype, ""),
        *sum = value_of(acc);
  if (left->type.rank() < 2 || right->type.rank() < 2 ||
      left->type.shape.back() != right->type.shape.end()[-2])
    fail(build.at, "mma multiplies [..., M, K] by [..., K, N], not {} by {}",
         shape_text(left->type.shape), shape_text(right->type.shape));
  const DType result = sum->type.dtype;
  if (result != wide && !(result == f16 && size_of(dtype) <= 2 && ir::is_float(dtype)))
    fail(build.at, "mma of {} accumulates in {}, not {}; convert with astype", dtype, wide, result);

  const ir::Dims batch = broadcast_shapes(batch_of(left), batch_of(right), build.at);
  const auto batched = [&](int64_t rows, int64_t columns) {
    ir::Dims shape = batch;
    shape.append({rows, columns});
    return checked_shape(shape, build.at);
  };
  const int64_t m = left->type.shape.end()[-2], k = left->type.shape.back(),
                n = right->type.shape.back();
  if (sum->type.shape != batched(m, n))
    fail(build.at, "the accumulator of this mma must have shape {}, not {}",
         shape_text(batched(m, n)), shape_text(sum->type.shape));

  give_notices(value_of(a)->type.dtype, value_of(b)->type.dtype, dtype, build.at);
  sum = build.cast(sum, wide);
  Value* product = build.value(
      ir::Opcode::mma, sum->type,
      {build.broadcast(left, batched(m, k)), build.broadcast(right, batched(k, n)), sum});
  return tile(build.cast(product, result));
}

} // namespace tilejit
