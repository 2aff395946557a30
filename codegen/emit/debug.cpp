// Printing and asserting from a kernel.
#include "emit/emitter.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

namespace tilejit::codegen {
namespace {

std::string without_conversions(StringRef text) {
  SmallVector<StringRef> parts;
  text.split(parts, '%');
  return llvm::join(parts, "%%");
}

} // namespace

void emit_print(Emitter& out, const Op& op) {
  const auto* tile =
      llvm::find_if(op.operands, [](const Value* x) { return x->type.is_distributed(); });
  const Type type = tile == op.operands.end() ? Type{} : (*tile)->type;
  const Layout layout = tile == op.operands.end() ? Layout::scalar(0) : layout_of(*tile);
  LinearMap owner, place;
  for (int i = 0; i < type.bits(); ++i) {
    owner.images.push_back(layout.threads.inputs_reaching(bit(i)));
    place.images.push_back(layout.registers.inputs_reaching(bit(i)));
  }

  std::string format;
  SmallVector<std::string> arguments;
  for (int axis = 0; axis < type.rank(); ++axis) {
    format += fmt::format("{}%d{}", axis ? "" : "[", axis + 1 < type.rank() ? ", " : "] ");
    arguments.push_back(index_text(LinearMap::dropping(type.bits(), ~type.axis_mask(axis)), "i"));
  }
  const std::vector<std::string>& pieces = op.get<ir::Text>().pieces;
  for (auto [piece, x] : llvm::zip(pieces, op.operands)) {
    const DType wide = ir::is_float(x->type.dtype) ? f64 : ir::is_signed(x->type.dtype) ? i64 : u64;
    format += without_conversions(piece) + (wide == f64 ? "%g" : wide == i64 ? "%lld" : "%llu");
    arguments.push_back(fmt::format("{}({})", wide, out.element(x, index_text(place, "i"))));
  }
  arguments.insert(arguments.begin(),
                   in_quotes(format + without_conversions(pieces.back()) + "\n"));
  // One element at a time, so that the lines come out in order.
  out.block(fmt::format("LOOP for (int i = 0; i < {}; ++i)", type.size()), [&] {
    if (type.has_dead())
      out.line("if (!({})) continue;", live_text(type, {{LinearMap::identity(type.bits()), "i"}}));
    out.line("if (tid == {}) printf({});", index_text(owner, "i"), fmt::join(arguments, ", "));
    out.line("{}", out.sync());
  });
}

void emit_assert(Emitter& out, const Op& op) {
  const Value* holds = op.operands[0];
  out.line("{} if (!{} && {}) fail_assertion({}, {}, {});", out.loop(registers_of(holds)),
           out.element(holds), Emitter::owns(layout_of(holds)),
           in_quotes(op.get<ir::Text>().pieces[0]), in_quotes(op.at.file ? op.at.file : ""),
           op.at.line);
}

} // namespace tilejit::codegen
