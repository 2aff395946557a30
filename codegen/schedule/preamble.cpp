// Which operands are worth a kernel of their own, before the launch's.
#include "schedule/tiler.h"

namespace tilejit::codegen {

uint64_t Tiler::worth_aligning(function_ref<ir::Bits(const ir::Input&)> input) const {
  uint64_t arguments = 0;
  for (const MisalignedOperand& operand : misaligned_) {
    const ArgumentFacts& tensor = facts_.arguments[operand.argument];
    const ForAxes<int64_t> tiles = measure(input).tiles;
    const double size = elements_of(operand.argument, input);
    double read = static_cast<double>(operand.elements), uses = 1;
    for (int axis = 0; axis < stepped_axes; ++axis)
      if (const auto count = static_cast<double>(tiles[axis]); operand.moves_along >> axis & 1)
        read *= count;
      else
        uses *= count * std::max(written_[axis], 1);
    // Below 4 bytes there is no asynchronous copy at all, and below 16 a slower one.
    const double bytes = size * size_of(tensor.dtype);
    if (uses >= (operand.vector_bytes < 4 ? 256 : 1024) && 2 * read > size && bytes >= 0x1p18 &&
        bytes <= 0x1p30)
      arguments |= uint64_t{1} << operand.argument;
  }
  return arguments;
}

uint64_t Tiler::worth_scanning(function_ref<ir::Bits(const ir::Input&)> input) const {
  uint64_t arguments = 0;
  for (const HiddenTrips& hidden : awaiting_scan_) {
    const ForAxes<int64_t> tiles = measure(input).tiles;
    const auto count = [&](int axis) { return static_cast<double>(tiles[axis]); };
    // The scan reads all of a tensor, of which the loop may use little.
    const bool is_read_whole = llvm::all_of(hidden.premises->small, [&](const Op* op) {
      const MemoryOp load(*op);
      auto read = static_cast<double>(load.tile().live_size());
      for (int axis = 0; axis < stepped_axes; ++axis)
        if (free_.axes[axis].dependents.contains(op->result())) read *= count(axis);
      const double size = elements_of(load.view().argument(), input);
      return size > 0 && 2 * read > size;
    });
    for (int axis = 0; axis < loop_axis && is_read_whole; ++axis) {
      const LinearForm& gap = hidden.tests[0].gap;
      int64_t step = 0;
      for (const auto& [term, factor] : gap.terms)
        step += factor * free_.axes[axis].slope_of(term).value_or(0);
      // A triangle with sides of `rows` is hidden. To scan a column costs as much as 256 rows of
      // it do, and a single wave ends no sooner than its longest block.
      const auto rows_a_block = static_cast<double>(std::abs(step));
      const double rows = rows_a_block * count(axis),
                   columns = static_cast<double>(gap.slope) * count(loop_axis);
      if (rows * rows / 2 >= 256 * columns &&
          rows_a_block * count(0) * count(1) * count(2) > 128.0 * target_.sms)
        arguments |= hidden.small_arguments();
    }
  }
  return arguments;
}

double Tiler::elements_of(int argument, function_ref<ir::Bits(const ir::Input&)> input) const {
  double size = 1;
  for (int axis = 0; axis < facts_.arguments[argument].rank; ++axis)
    size *= static_cast<double>(input({ir::Input::Kind::extent, argument, axis}));
  return size;
}

} // namespace tilejit::codegen
