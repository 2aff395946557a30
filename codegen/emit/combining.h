// What reductions, scans and butterflies share. An index bit is a register, a lane or a warp, and
// its two sides meet by naming, by a shuffle or through shared memory accordingly.
#pragma once

#include "emit/emitter.h"

#include <fmt/ranges.h>

namespace tilejit::codegen {

/// An expression for each of the tiles that an op combines together.
using Names = SmallVector<std::string, 2>;

template <class Range, class Format> Names each(const Range& items, Format format) {
  Names names;
  for (const auto& item : items) names.push_back(format(item));
  return names;
}

inline Names at(const Names& arrays, const std::string& index) {
  return each(arrays,
              [&](const std::string& array) { return fmt::format("{}[{}]", array, index); });
}

inline Names from_lane(const Names& values, const std::string& lane) {
  return each(values,
              [&](const std::string& x) { return fmt::format("shuffle({}, {})", x, lane); });
}

/// The op's combiner as a lambda.
class CombinerLambda {
public:
  CombinerLambda(Emitter& out, const Op& op) : name_(out.fresh("combine")) {
    Names parameters, results;
    for (const Value* argument : op.body().arguments) {
      out.hold(argument, {out.fresh()});
      parameters.push_back(fmt::format("{} {}", argument->type.dtype, out.scalar(argument)));
    }
    for (const Value* yield : op.body().yields) {
      results.push_back(out.fresh());
      parameters.push_back(fmt::format("{}& {}", yield->type.dtype, results.back()));
    }
    out.block(fmt::format("const auto {} = [&]({})", name_, fmt::join(parameters, ", ")), [&] {
      out.emit(op.body());
      for (auto [result, yield] : llvm::zip(results, op.body().yields))
        out.line("{} = {};", result, out.scalar(yield));
    });
    out.text.insert(out.text.size() - 1, ";");
  }

  std::string operator()(const Names& first, const Names& second, const Names& into) const {
    return fmt::format("{}({}, {}, {});", name_, fmt::join(first, ", "), fmt::join(second, ", "),
                       fmt::join(into, ", "));
  }

private:
  std::string name_;
};

/// The first `count` elements of `array`, as the thread that differs in the bits `thread` has them.
inline std::string from_other_thread(Emitter& out, const Op& op, DType dtype,
                                     const std::string& array, int count, uint32_t thread) {
  if (thread < warp_size)
    return out.array(dtype, count, fmt::format("shuffle_xor({}[r], {})", array, thread));
  std::string other = out.fresh();
  out.line("{} {}[{}];", dtype, other, count);
  out.line("exchange<{}, {}, {}, {}>({}, {}, tid, {}, {});", count,
           op.annotations.get<Scratch>().registers_at_once, out.team->threads, out.barrier_id(),
           other, array, thread, Emitter::scratch(op));
  return other;
}

} // namespace tilejit::codegen
