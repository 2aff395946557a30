#include "emit/emitter.h"

namespace tilejit::codegen {

Emitter::Emitter(const Function& function, const Request& request, int cluster)
    : request(request), cluster(cluster), team(&team_of(*function.body)), uses(function) {
  for (auto [input, value] : llvm::zip(function.inputs, function.body->arguments))
    hold(value, {input.name()});
}

void Emitter::write(const std::string& line) {
  if (request.options.line_info && commented_.file)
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
  if (count <= team->most_unrolled)
    return fmt::format("UNROLL for (int {0} = 0; {0} < {1}; {2})", v, count, next);
  return fmt::format("LOOP for (int {0} = 0; {0} < {1}; {0} = opaque({0} + {2}))", v, count, step);
}

const Held& Emitter::held(const Value* value) const {
  const Value* input = value;
  while (input->defined_by(Opcode::assume_div_by)) input = input->def->operands[0];
  if (input->owner && !input->owner->parent) named_inputs.insert(input);
  return held_.find(value)->second;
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

std::string Emitter::element(const Value* value, int r) const {
  const Held& place = held(value);
  return place.registers ? fmt::format("{}[{}]", place.text, (*place.registers)(r)) : place.text;
}

std::string Emitter::declare(const Value* value, const Layout& layout) {
  std::string name = fresh();
  // What is dead may be skipped, and the compiler takes liberties with undefined values.
  line("{} {}[{}]{};", value->type.dtype, name, layout.size(),
       value->type.has_dead() ? " = {}" : "");
  hold(value, value->type.is_scalar() ? Held{name + "[0]"}
                                      : Held{name, register_map(layout, layout_of(value))});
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
  const LinearMap map = register_map(layout_of(value), layout).value().then(*place.registers);
  if (map.is_identity()) return place.text;
  return array(value->type.dtype, layout.size(),
               fmt::format("{}[{}]", place.text, index_text(map, "r")));
}

std::string Emitter::scratch(const Op& op) {
  return joined({"shared", std::to_string(op.annotations.get<Scratch>().offset)});
}

std::string Emitter::tensor_map(const TensorMapPlan& map) {
  if (!llvm::is_contained(tensor_maps, map)) tensor_maps.push_back(map);
  return fmt::format("map{}", llvm::find(tensor_maps, map) - tensor_maps.begin());
}

std::string Emitter::owns(const Layout& layout) {
  return layout.copies() ? fmt::format("!(tid & {})", layout.copies()) : "true";
}

void Emitter::emit(const Block& block) {
  for (ArrayRef<Op*> left = block.ops; !left.empty();) {
    const Section* section = left.front()->annotations.find<Section>();
    const ArrayRef<Op*> ops = left.take_front(
        section ? section->ops
                : 1 + left.drop_front()
                          .take_until([](const Op* op) { return op->annotations.has<Section>(); })
                          .size());
    section ? emit_section(*this, ops) : emit(ops);
    left = left.drop_front(ops.size());
  }
}

void Emitter::finish_loads() {
  for (const Op* load : std::exchange(unfinished_loads_, {})) finish_shifted_load(*this, *load);
}

void Emitter::emit(ArrayRef<Op*> ops) {
  for (const Op* op : ops) {
    const Access* access = op->annotations.find<Access>();
    const bool takes_tiles =
        llvm::any_of(op->operands, [](const Value* x) { return x->type.is_distributed(); });
    if (takes_tiles || !(op->is_pure() || (access && access->is_shifted))) finish_loads();
    if (op->annotations.has<AwaitsEarlier>()) line("await_earlier_kernels();");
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
  finish_loads();
}

void Emitter::emit(const Op& op) {
  if (op.opcode == Opcode::assume_div_by)
    return hold(op.result(), Held(held_.lookup(op.operands[0])));
  if (is_on_pairs(op)) return emit_on_pairs(*this, op);
  if (op.kind() == OpKind::elementwise) return emit_elementwise(*this, op);
  if (op.kind() == OpKind::rearrange) return emit_rearrange(*this, op);
  switch (op.opcode) {
  case Opcode::constant:
    return hold(op.result(), {literal(op.get<ir::Literal>().bits, op.result()->type.dtype)});
  case Opcode::hardware_id: return hold(op.result(), {"blockIdx.x"});
  case Opcode::hardware_count: return hold(op.result(), {"gridDim.x"});
  case Opcode::team_id: return hold(op.result(), {"team"});
  case Opcode::offset_pointer:
    return hold(op.result(),
                {fmt::format("({} + {})", scalar(op.operands[0]), scalar(op.operands[1]))});
  case Opcode::make_tensor_view:
  case Opcode::make_partition_view: return;
  case Opcode::map: return emit_map(*this, op);
  case Opcode::iota: return emit_iota(*this, op);
  case Opcode::convert_layout: return emit_rearrange(*this, op);
  case Opcode::pick: return emit_pick(*this, op);
  case Opcode::take: return emit_take(*this, op);
  case Opcode::histogram: return emit_histogram(*this, op);
  case Opcode::to_shared: return emit_to_shared(*this, op);
  case Opcode::sort_step: return emit_sort_step(*this, op);
  case Opcode::butterfly: return emit_butterfly(*this, op);
  case Opcode::reduce: return emit_reduce(*this, op);
  case Opcode::cluster_reduce: return emit_cluster_reduce(*this, op);
  case Opcode::scan: return emit_scan(*this, op);
  case Opcode::mma: return emit_mma(*this, op);
  case Opcode::to_fragments: return emit_to_fragments(*this, op);
  case Opcode::to_token: return emit_to_token(*this, op);
  case Opcode::wgmma: return emit_wgmma(*this, op);
  case Opcode::mma_wait: return emit_mma_wait(*this, op);
  case Opcode::read_shared: return emit_read_shared(*this, op);
  case Opcode::tile_load:
    if (!op.annotations.get<Access>().is_shifted) return emit_global_access(*this, op);
    unfinished_loads_.push_back(&op);
    return start_shifted_load(*this, op);
  case Opcode::atomic:
    return writes_by_tma(op) ? emit_tma_store(*this, op) : emit_atomic(*this, op);
  case Opcode::tile_store:
    return writes_by_tma(op) ? emit_tma_store(*this, op) : emit_global_access(*this, op);
  case Opcode::make_ring:
  case Opcode::ring_fill:
  case Opcode::copy_async:
  case Opcode::write_stage:
  case Opcode::ring_acquire:
  case Opcode::stage_tile:
  case Opcode::no_stage:
  case Opcode::ring_release: return emit_ring_op(*this, op);
  case Opcode::await_turn:
  case Opcode::pass_turn: return emit_turn(*this, op);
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
