#include "emit/emitter.h"

namespace tilejit::codegen {

Emitter::Emitter(const Function& function, const Plan& plan) : plan(plan), uses(function) {
  for (auto [input, value] : llvm::zip(function.inputs, function.body->arguments))
    hold(value, {input.name()});
}

void Emitter::write(const std::string& line) {
  if (plan.options.line_info && commented_.file)
    text += fmt::format("#line {} {}\n", commented_.line, in_quotes(commented_.file));
  text.append(2L * indent_, ' ');
  text += line;
  text += '\n';
}

void Emitter::block(const std::string& header, function_ref<void()> body, const char* trailer) {
  write(header.empty() ? "{" : header + " {");
  ++indent_;
  body();
  --indent_;
  line("}}{}", trailer);
}

std::string Emitter::loop(int count, int step, StringRef variable) const {
  const std::string v = variable.str(),
                    next = step == 1 ? "++" + v : fmt::format("{} += {}", v, step);
  if (count <= plan.most_unrolled)
    return fmt::format("UNROLL for (int {0} = 0; {0} < {1}; {2})", v, count, next);
  return fmt::format("LOOP for (int {0} = 0; {0} < {1}; {0} = opaque({0} + {2}))", v, count, step);
}

const std::string& Emitter::scalar(const Value* value) const {
  expect(!held(value).registers, "a scalar is held in an array");
  return held(value).text;
}

std::string Emitter::element(const Value* value, StringRef r) const {
  const Held& place = held(value);
  return place.registers ? fmt::format("{}[{}]", place.text, index_text(*place.registers, r))
                         : place.text;
}

std::string Emitter::declare(const Value* value, const Layout& layout) {
  std::string name = fresh();
  line("{} {}[{}];", value->type.dtype, name, layout.size());
  hold(value, value->type.is_scalar() ? Held{name + "[0]"}
                                      : Held{name, register_map(layout, plan.layout_of(value))});
  return name;
}

std::string Emitter::array(DType dtype, int count, const std::string& initial) {
  std::string name = fresh();
  line("{} {}[{}];", dtype, name, count);
  line("{} {}[r] = {};", loop(count), name, initial);
  return name;
}

std::string Emitter::array_of(const Value* value, const Layout& layout) {
  const Held& place = held(value);
  if (!place.registers) return array(value->type.dtype, layout.size(), place.text);
  const LinearMap map = register_map(plan.layout_of(value), layout).value().then(*place.registers);
  if (map.is_identity()) return place.text;
  return array(value->type.dtype, layout.size(),
               fmt::format("{}[{}]", place.text, index_text(map, "r")));
}

std::string Emitter::scratch(const Op& op) const {
  return joined({"shared", std::to_string(plan.scratch.find(&op)->second.offset)});
}

std::string Emitter::owns(const Layout& layout) {
  return layout.copies() ? fmt::format("!(tid & {})", layout.copies()) : "true";
}

void Emitter::emit(const Block& block) {
  for (ArrayRef<Op*> left = block.ops; !left.empty();) {
    const int count = plan.sections.lookup(left.front());
    count ? emit_section(*this, left.take_front(count)) : emit(left.take_front());
    left = left.drop_front(std::max(count, 1));
  }
}

void Emitter::emit(ArrayRef<Op*> ops) {
  for (const Op* op : ops) {
    const size_t start = text.size();
    const Location before = commented_;
    const bool is_new = op->at.line != before.line || op->at.file != before.file;
    if (is_new) line("// {}", location_text(commented_ = op->at));
    const size_t after_comment = text.size();
    emit(*op);
    if (text.size() == after_comment) { // it only named something
      text.resize(start);
      commented_ = before;
    }
  }
}

void Emitter::emit(const Op& op) {
  if (op.kind() == OpKind::elementwise) return emit_elementwise(*this, op);
  if (op.kind() == OpKind::rearrange) return emit_rearrange(*this, op);
  switch (op.opcode) {
  case Opcode::constant:
    return hold(op.result(), {literal(op.get<ir::Literal>().bits, op.result()->type.dtype)});
  case Opcode::hardware_id: return hold(op.result(), {"blockIdx.x"});
  case Opcode::hardware_count: return hold(op.result(), {"gridDim.x"});
  case Opcode::offset_pointer:
    return hold(op.result(),
                {fmt::format("({} + {})", scalar(op.operands[0]), scalar(op.operands[1]))});
  case Opcode::make_tensor_view:
  case Opcode::make_partition_view: return;
  case Opcode::map: return emit_map(*this, op);
  case Opcode::iota: return emit_iota(*this, op);
  case Opcode::convert_layout: return emit_rearrange(*this, op);
  case Opcode::take: return emit_take(*this, op);
  case Opcode::to_shared: return emit_to_shared(*this, op);
  case Opcode::butterfly: return emit_butterfly(*this, op);
  case Opcode::reduce: return emit_reduce(*this, op);
  case Opcode::cluster_reduce: return emit_cluster_reduce(*this, op);
  case Opcode::scan: return emit_scan(*this, op);
  case Opcode::mma: return emit_mma(*this, op);
  case Opcode::to_fragments: return emit_to_fragments(*this, op);
  case Opcode::mma_wait: return emit_mma_wait(*this, op);
  case Opcode::tile_load:
  case Opcode::tile_store:
  case Opcode::atomic:
    return plan.access_of(op).path == Path::tma ? emit_tma_store(*this, op)
                                                : emit_global_access(*this, op);
  case Opcode::ring_fill:
  case Opcode::ring_acquire:
  case Opcode::ring_release: return emit_ring_op(*this, op);
  case Opcode::ring_read: return emit_ring_read(*this, op);
  case Opcode::specialize: return emit_specialize(*this, op);
  case Opcode::for_loop:
  case Opcode::do_while:
  case Opcode::if_else: return emit_control(*this, op);
  case Opcode::barrier: return write(sync());
  case Opcode::print: return emit_print(*this, op);
  case Opcode::assert_true: return emit_assert(*this, op);
  default: internal_error(fmt::format("{} reached emission", ir::name_of(op.opcode)));
  }
}

} // namespace tilejit::codegen
