#include "arguments.h"

#include "target/target.h"

#include <cmath>

namespace tilejit::runtime {
namespace {

using codegen::ArgumentFacts;
using detail::Access;
using Kind = detail::Parameter::Kind;

template <class... Args>
[[noreturn]] void reject(const Launch& launch, int position, fmt::format_string<Args...> format,
                         Args&&... args) {
  fail(launch.at, "argument {} of kernel {} {}", position, in_quotes(launch.kernel),
       fmt::format(format, std::forward<Args>(args)...));
}

/// Nothing ever steps along an axis of one element, so its stride may as well be the most useful:
/// 1 for the last axis of a tensor that has no unit stride, and otherwise 0, which all divides.
int64_t most_useful_stride(const Tensor& tensor, int axis) {
  for (int other = 0; other < tensor.rank(); ++other)
    if (other > axis || (tensor.strides()[other] == 1 && tensor.shape()[other] != 1)) return 0;
  return 1;
}

inline int64_t effective_stride(const Tensor& tensor, int axis) {
  return tensor.shape()[axis] != 1 ? tensor.strides()[axis] : most_useful_stride(tensor, axis);
}

const char* kind_text(const Argument& argument) {
  return Access::tensor(argument)      ? "a tensor"
         : Access::list(argument)      ? "a TensorList"
         : Access::is_absent(argument) ? "an absent tensor"
         : Access::is_dtype(argument)  ? "a DType"
                                       : "a number";
}

ir::Bits number_for(const Launch& launch, int position) {
  const detail::Parameter& parameter = launch.parameters[position];
  const Argument& argument = launch.arguments[position];
  const detail::Literal literal = Access::literal(argument);
  const bool wants_dtype = parameter.kind == Kind::dtype;
  if (Access::tensor(argument) || Access::list(argument) ||
      Access::is_absent(argument) != parameter.is_optional ||
      Access::is_dtype(argument) != wants_dtype)
    reject(launch, position, "must be a {}, not {}", wants_dtype ? "DType" : "number",
           kind_text(argument));
  if (!ir::is_float(parameter.dtype) && literal.dtype == f64)
    reject(launch, position, "must be an integer, not the float {}",
           ir::number_text(literal.bits, f64));
  if (!ir::is_float(parameter.dtype) && !ir::fits(literal.bits, literal.dtype, parameter.dtype))
    reject(launch, position, "is {}, which is out of range for {}",
           ir::number_text(literal.bits, literal.dtype), parameter.dtype);
  return ir::convert(literal.bits, literal.dtype, parameter.dtype);
}

void describe_strides(const Tensor& tensor, ArgumentFacts& facts) {
  const int rank = tensor.rank();
  std::array<uint64_t, limits::rank> distances;
  for (int axis = 0; axis < rank; ++axis) {
    // Stride 0 wraps round to the far end. Ties go to the later axis, as in row-major order.
    distances[axis] = static_cast<uint64_t>(std::abs(effective_stride(tensor, axis))) - 1;
    for (int earlier = 0; earlier < axis; ++earlier)
      ++facts.stride_order[distances[earlier] < distances[axis] ? axis : earlier];
  }
  std::array<std::uint8_t, limits::rank> by_stride = {};
  for (int axis = 0; axis < rank; ++axis) by_stride[facts.stride_order[axis]] = axis;
  int64_t covered = 0;
  for (int place = 0; place < rank; ++place) {
    const int64_t stride = std::abs(tensor.strides()[by_stride[place]]),
                  extent = tensor.shape()[by_stride[place]];
    if (extent > 1 && stride <= covered) facts.flags |= ArgumentFacts::overlaps_itself;
    if (extent > 1) covered += stride * (extent - 1);
  }
}

/// Whether rows lie end to end, each of them too short and too misaligned for vectors.
bool has_short_rows(const Tensor& tensor) {
  if (tensor.rank() < 2) return false;
  const int64_t width = tensor.shape().back();
  return width > 1 && width % 2 && width * size_of(tensor.dtype()) <= 4 * codegen::line_bytes &&
         size_of(tensor.dtype()) <= 4 && tensor.strides().end()[-2] == width;
}

void describe(const Tensor& tensor, const KernelOptions& options, ArgumentFacts& facts) {
  const bool hints = options.hints;
  const int element_bytes = size_of(tensor.dtype());
  const int64_t most = hints ? codegen::max_vector_bytes >> log2_of(element_bytes) : 1;
  facts.dtype = tensor.dtype();
  facts.rank = static_cast<std::uint8_t>(tensor.rank());
  facts.alignment = static_cast<std::uint8_t>(
      power_of_two_in(reinterpret_cast<std::intptr_t>(tensor.data()), most * element_bytes));
  bool fits_map = hints;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t extent = tensor.shape()[axis];
    // A batch of one must get no wider vectors than a larger one.
    const int64_t stride = options.batch_invariant && effective_stride(tensor, axis) == 0
                               ? tensor.strides()[axis]
                               : effective_stride(tensor, axis);
    facts.extent_divisor[axis] = static_cast<std::uint8_t>(power_of_two_in(extent, most));
    facts.stride_divisor[axis] = static_cast<std::uint8_t>(
        hints && stride == 1 ? ArgumentFacts::unit_stride : power_of_two_in(stride, most));
    if (extent > INT32_MAX) facts.extent_type = i64;
    if (std::abs(stride) > INT32_MAX) facts.stride_type = i64;
    fits_map &=
        extent == 1 || (extent > 0 && extent <= 1 << 30 && stride > 0 && stride < int64_t{1} << 36);
  }
  if (fits_map) facts.flags |= ArgumentFacts::fits_tensor_map;
  if (hints && !options.batch_invariant && has_short_rows(tensor))
    facts.flags |= ArgumentFacts::has_short_rows;
  describe_strides(tensor, facts);
}

void find_overlaps(const Launch& launch, codegen::Facts& facts) {
  std::array<Addresses, limits::parameters> bytes;
  for (int i = 0; i < count_of(facts.arguments); ++i) {
    if (facts.arguments[i].kind != Kind::view) continue;
    const Tensor& tensor = launch.tensor(i);
    bytes[i] = addresses_of(tensor);
    facts.arguments[i].same_as = static_cast<std::uint8_t>(i);
    for (int j = i - 1; j >= 0; --j) {
      if (facts.arguments[j].kind != Kind::view || !bytes[i].overlaps(bytes[j]) ||
          interleave(tensor, launch.tensor(j)))
        continue;
      facts.arguments[i].bits |= uint64_t{1} << j;
      facts.arguments[j].bits |= uint64_t{1} << i;
      if (are_one_view(tensor, launch.tensor(j)))
        facts.arguments[i].same_as = static_cast<std::uint8_t>(j);
    }
  }
}

ArgumentFacts describe_list(const Launch& launch, int position, const KernelOptions& options,
                            std::optional<Device> device) {
  const detail::List* list = launch.list(position);
  if (!list)
    reject(launch, position, "must be a TensorList, not {}", kind_text(launch.arguments[position]));
  if (device && list->table.device() != *device)
    reject(launch, position, "is on {}, but the stream is on {}", list->table.device().name(),
           device->name());
  return list->facts[options.hints];
}

bool any_overlap(ArrayRef<Addresses> a, ArrayRef<Addresses> b) {
  while (!a.empty() && !b.empty() && !a[0].overlaps(b[0])) {
    ArrayRef<Addresses>& earlier = a[0].end < b[0].end ? a : b;
    earlier = earlier.drop_front();
  }
  return !a.empty() && !b.empty();
}

void find_overlaps_of_list(const Launch& launch, int i, codegen::Facts& facts) {
  const ArrayRef<Addresses> spans = launch.list(i)->spans;
  facts.arguments[i].same_as = static_cast<std::uint8_t>(i);
  for (int j = 0; j < count_of(facts.arguments); ++j) {
    const Kind kind = facts.arguments[j].kind;
    if (kind == Kind::view
            ? any_overlap(spans, addresses_of(launch.tensor(j)))
            : kind == Kind::list && j < i && any_overlap(spans, launch.list(j)->spans)) {
      facts.arguments[i].bits |= uint64_t{1} << j;
      facts.arguments[j].bits |= uint64_t{1} << i;
    }
  }
}

void check_grid(const Launch& launch) {
  int64_t total = 1;
  for (const int64_t size : launch.grid)
    if (size < 0 || __builtin_mul_overflow(total, size, &total))
      fail(launch.at, "the grid {} of kernel {} {}", shape_text(launch.grid),
           in_quotes(launch.kernel),
           size < 0 ? "has a negative size" : "has more than 2^63 blocks");
}

} // namespace

ArgumentFacts facts_of(const Tensor& tensor, const KernelOptions& options) {
  ArgumentFacts facts;
  describe(tensor, options, facts);
  return facts;
}

int64_t stride_of(const Tensor& tensor, int axis) { return effective_stride(tensor, axis); }

ir::Bits Launch::input(const ir::Input& input) const {
  switch (input.kind) {
  case ir::Input::Kind::shares: return workspace.shares;
  case ir::Input::Kind::pointer:
    if (const int partial = input.argument - count_of(arguments); partial >= 0)
      return reinterpret_cast<std::uintptr_t>(workspace.memory + workspace.offsets[partial]);
    return reinterpret_cast<std::uintptr_t>(tensor(input.argument).data());
  case ir::Input::Kind::table:
    return reinterpret_cast<std::uintptr_t>(list(input.argument)->table.data());
  case ir::Input::Kind::extent:
    if (const detail::List* given = list(input.argument)) return given->tensors.size();
    return tensor(input.argument).shape()[input.axis];
  case ir::Input::Kind::stride: return effective_stride(tensor(input.argument), input.axis);
  case ir::Input::Kind::scalar: return number_for(*this, input.argument);
  default: return grid[input.axis];
  }
}

codegen::Facts find_facts(const Launch& launch, const KernelOptions& options,
                          std::optional<Device> device) {
  if (launch.arguments.size() != launch.parameters.size())
    fail(launch.at, "kernel {} takes {} arguments, but {} are given", in_quotes(launch.kernel),
         launch.parameters.size(), launch.arguments.size());
  check_grid(launch);
  codegen::Facts facts{codegen::GridFacts::of(launch.grid), {}};
  for (int i = 0; i < count_of(launch.arguments); ++i) {
    ArgumentFacts& argument = facts.arguments.emplace_back();
    argument.kind = launch.parameters[i].kind;
    if (launch.parameters[i].is_optional && Access::is_absent(launch.arguments[i]))
      argument.kind = Kind::constant;
    if (argument.kind == Kind::list) {
      argument = describe_list(launch, i, options, device);
      continue;
    }
    if (argument.kind != Kind::view) {
      const ir::Bits bits = number_for(launch, i);
      argument.dtype = launch.parameters[i].dtype;
      if (argument.kind != Kind::scalar) argument.bits = bits;
      continue;
    }
    const Tensor* tensor = Access::tensor(launch.arguments[i]);
    if (!tensor) reject(launch, i, "must be a tensor, not {}", kind_text(launch.arguments[i]));
    if (Access::was_moved_from(*tensor)) reject(launch, i, "is a tensor that was moved from");
    if (device && Access::is_temporary(*tensor))
      reject(launch, i, "is a Temporary, which has memory only in a Call; launch one of those");
    if (device && !can_reach(*device, *tensor))
      reject(launch, i, "is on {}, but the stream is on {}; make the tensor on the stream's device",
             tensor->device().name(), device->name());
    describe(*tensor, options, argument);
    if (launch.settled && *launch.settled >> i & 1) argument.flags |= ArgumentFacts::is_settled;
  }
  facts.is_dependent = launch.settled.has_value();
  find_overlaps(launch, facts);
  for (int i = 0; i < count_of(launch.arguments); ++i)
    if (launch.list(i)) find_overlaps_of_list(launch, i, facts);
  if (options.batch_invariant) facts.grid.forget_sizes();
  return facts;
}

} // namespace tilejit::runtime
