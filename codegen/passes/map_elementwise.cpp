// Each elementwise op is unrolled over a thread's registers. A `map` instead takes one element
// after another through a whole run of ops, which cures two ills of long runs on large tiles:
//
// - They are a great deal of code. A map can be a loop, and then only what enters and leaves it
//   passes through local memory.
// - Their steps do not fit the registers, and the assembler reorders only short runs. For that an
//   unrolled map will do.
#include "passes/passes.h"
#include "schedule/code_size.h"

#include <llvm/ADT/SetVector.h>

namespace tilejit::codegen {
namespace {

/// Instructions for one element: the most in a loop, and the fewest for each tile in or out.
constexpr int most_work = 400, least_work_a_tile = 16;

/// The fewest ops in a run whose order the assembler does not mend.
constexpr size_t long_run = 48;

class Mapper {
public:
  Mapper(Function& function, bool is_unrolled)
      : function_(function), uses_(function), is_unrolled_(is_unrolled) {
    gather_runs(*function.body);
    ir::follow_replacements(function);
  }

  int maps = 0;

private:
  struct Run {
    llvm::SetVector<Op*> ops;
    int registers = 0;
    int work = 0;

    bool defines(const Value* value) const { return ops.contains(value->def); }
  };

  /// Those of its result, if `op` can be part of a run; otherwise 0.
  static int registers_of(const Op& op) {
    const int registers = op.kind() == OpKind::elementwise ? layout_of(op.result()).size() : 0;
    return registers > mapped_at_once ? registers : 0;
  }

  /// Constants, scalars and the like lie among a run's ops, and do not end it.
  static bool can_go_before(const Op& op, const Run& run) {
    return op.is_pure() && op.regions.empty() &&
           llvm::none_of(op.operands, [&](const Value* x) { return run.defines(x); });
  }

  void gather_runs(Block& block) {
    Builder b(function_, block, function_.at);
    Run run;
    for (Op* op : std::exchange(block.ops, {})) {
      const int registers = registers_of(*op);
      if (registers ? registers != run.registers || run.work >= most_work
                    : !can_go_before(*op, run))
        append(b, std::exchange(run, {.ops = {}, .registers = registers}));
      if (registers) {
        run.ops.insert(op);
        run.work += instructions_an_element(*op);
        continue;
      }
      b.append(*op);
      if (op->kind() == OpKind::control)
        for (Block* region : op->regions) gather_runs(*region);
    }
    append(b, run);
  }

  void append(Builder& b, const Run& run) {
    llvm::SetVector<Value*> inputs;
    Values outputs;
    for (const Op* op : run.ops) {
      for (Value* operand : op->operands)
        if (operand->type.is_distributed() && !run.defines(operand)) inputs.insert(operand);
      if (llvm::any_of(uses_.of(op->result()),
                       [&](const Uses::Use& use) { return !run.ops.contains(use.op); }))
        outputs.push_back(op->result());
    }
    if (is_unrolled_ ? would_spill(run)
                     : run.work > least_work_a_tile * (count_of(inputs) + count_of(outputs)))
      return append_map(b, run.ops.getArrayRef(), inputs.getArrayRef(), outputs);
    for (Op* op : run.ops) b.append(*op);
  }

  /// Whether the results that the run's own ops still need ever outnumber the registers.
  static bool would_spill(const Run& run) {
    if (run.ops.size() < long_run) return false;
    const auto words = [&](const Value* x) {
      return cdiv(run.registers * size_of(x->type.dtype), 4);
    };
    DenseSet<const Value*> live;
    int64_t held = 0;
    for (const Op* op : llvm::reverse(run.ops)) {
      if (live.erase(op->result())) held -= words(op->result());
      for (const Value* operand : op->operands)
        if (run.defines(operand) && live.insert(operand).second) held += words(operand);
      if (held > max_registers) return true;
    }
    return false;
  }

  void append_map(Builder& b, ArrayRef<Op*> ops, ArrayRef<Value*> inputs,
                  ArrayRef<Value*> outputs) {
    b.at = ops.front()->at;
    Op& map = b.create(Opcode::map, {}, inputs);
    if (is_unrolled_) map.annotations.set(Unrolled{});
    Builder body = b.in(*function_.new_block(&map));
    ir::ValueMap elements;
    for (const Value* input : inputs)
      elements[input] = function_.add_argument(body.block, {input->type.dtype});
    for (const Op* op : ops) {
      Value* element = body.clone(*op, elements).result();
      element->type.shape = {};
      element->annotations = {};
    }
    for (Value* output : outputs) {
      body.block.yields.push_back(elements[output]);
      output->replacement = function_.add_result(map, output->type);
      output->replacement->annotations = output->annotations;
    }
    ++maps;
  }

  Function& function_;
  const Uses uses_;
  bool is_unrolled_;
};

} // namespace

void roll_elementwise(Function& function, Remarks& remarks) {
  if (const int loops = Mapper(function, /*is_unrolled=*/false).maps)
    remarks.add("long runs of elementwise ops became {} loops, to keep the code short", loops);
}

void order_elementwise(Function& function) {
  // Gathering runs moves other ops, so a kernel that needs no map is left alone.
  if (Mapper(*ir::clone(function), /*is_unrolled=*/true).maps)
    const Mapper mapper(function, /*is_unrolled=*/true);
}

} // namespace tilejit::codegen
