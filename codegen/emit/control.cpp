#include "emit/emitter.h"

namespace tilejit::codegen {
namespace {

/// The one variable that holds a carried value wherever it appears.
Held declare_variable(Emitter& out, const Value* value) {
  const bool is_address = value->type.kind != Type::Kind::tile;
  const int count = is_address ? 1 : registers_of(value);
  const std::string name = out.fresh();
  out.line("{} {}{};", is_address ? u32 : value->type.dtype, name,
           count > 1 ? fmt::format("[{}]", count) : "");
  return count > 1 ? Held{name, LinearMap::identity(log2_of(count))} : Held{name};
}

void assign(Emitter& out, const Held& variable, const Value* value) {
  const Held& source = out.held(value);
  if (source.text == variable.text && source.registers == variable.registers) return;
  if (variable.registers)
    out.line("{} {}[r] = {};", out.loop(registers_of(value)), variable.text, out.element(value));
  else
    out.line("{} = {};", variable.text, out.element(value));
}

/// All at once: a value that is held in one of the variables is copied before any is assigned.
void assign_all(Emitter& out, ArrayRef<Held> variables, ArrayRef<Value*> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Held source = out.held(values[i]);
    const auto* holder =
        llvm::find_if(variables, [&](const Held& v) { return v.text == source.text; });
    if (holder == variables.end() ||
        (holder == variables.begin() + i && holder->registers == source.registers))
      continue;
    const Held copy = declare_variable(out, values[i]);
    assign(out, copy, values[i]);
    out.hold(values[i], copy);
  }
  for (auto [variable, value] : llvm::zip(variables, values)) assign(out, variable, value);
}

/// Views and pointers have none, and stand for their operands wherever they are used.
bool has_variable(const Value* value) {
  using enum Type::Kind;
  return value->type.kind == tile || value->type.kind == shared || value->type.kind == stage;
}

bool is_loaded_ahead(const Emitter& out, const Value* yield) {
  const Op* load = yield->defined_by(Opcode::tile_load);
  return load && size_of(yield->type.dtype) < 4 && load->annotations.get<Access>().vector > 1 &&
         registers_of(yield) <= out.team->most_unrolled;
}

bool outlives(const Emitter& out, const Value* value, const DenseSet<const Op*>& section) {
  return llvm::any_of(out.uses.of(value), [&](const Uses::Use& use) {
    if (use.op == value->block()->parent ||
        !section.contains(&use.op->ancestor_in(*value->block())))
      return true;
    return use.op->results.size() == 1 && !has_variable(use.op->result()) &&
           use.op->parent == value->block() && outlives(out, use.op->result(), section);
  });
}

} // namespace

void emit_section(Emitter& out, ArrayRef<Op*> ops) {
  const DenseSet<const Op*> section(ops.begin(), ops.end());
  SmallVector<std::pair<const Value*, Held>> results;
  for (const Op* op : ops)
    for (const Value* value : op->results)
      if (has_variable(value) && !value->constant() && outlives(out, value, section))
        results.emplace_back(value, declare_variable(out, value));
  out.block(
      "run_apart([&]",
      [&] {
        out.emit(ops);
        for (const auto& [value, variable] : results) assign(out, variable, value);
      },
      ");");
  for (const auto& [value, variable] : results) out.hold(value, variable);
  // A pointer is named by an expression, whose operands now have other names.
  for (Op* op : ops)
    if (op->opcode == Opcode::offset_pointer) out.emit(ArrayRef<Op*>(op));
}

void emit_control(Emitter& out, const Op& op) {
  SmallVector<Held> variables;
  for (int i = 0; i < count_of(op.results); ++i) {
    const bool is_token = op.results[i]->type.kind == Type::Kind::token;
    variables.push_back(is_token ? out.held(op.operands[i]) : declare_variable(out, op.results[i]));
    out.hold(op.results[i], variables[i]);
    if (!op.is_loop()) continue;
    assign(out, variables[i], op.operands[i]);
    out.hold(op.body().arguments[i], variables[i]);
  }
  // NVRTC would carry each narrow element in a register of its own.
  SmallVector<std::pair<int, std::string>> packed;
  const auto pack = [&](int i) {
    return fmt::format("pack<{}>({})", registers_of(op.results[i]), variables[i].text);
  };
  for (int i = 0; i < count_of(op.results); ++i)
    if (op.opcode == Opcode::for_loop && is_loaded_ahead(out, op.body().yields[i]))
      out.line("auto {} = {};", packed.emplace_back(i, out.fresh()).second, pack(i));
  const auto unpack = [&] {
    for (const auto& [i, words] : packed) out.line("{}.unpack({});", words, variables[i].text);
  };
  const auto region = [&](const std::string& header, const Block& block) {
    out.block(header, [&] {
      unpack();
      out.emit(block);
      assign_all(out, variables, block.yields);
      for (const auto& [i, words] : packed) out.line("{} = {};", words, pack(i));
      if (op.opcode == Opcode::do_while) out.line("if (!{}) break;", out.scalar(op.control()));
    });
  };

  if (op.opcode == Opcode::for_loop) {
    const std::string counter = out.fresh("trip");
    out.hold(op.body().arguments.back(), {counter});
    region(fmt::format("LOOP for ({0} {1} = 0; {1} < {2}; ++{1})", op.control()->type.dtype,
                       counter, out.scalar(op.control())),
           op.body());
    unpack();
  } else if (op.opcode == Opcode::do_while) {
    region("LOOP while (true)", op.body());
  } else {
    region(fmt::format("if ({})", out.scalar(op.control())), op.body());
    if (!op.regions[1]->ops.empty() || !variables.empty()) region("else", *op.regions[1]);
  }
}

} // namespace tilejit::codegen
