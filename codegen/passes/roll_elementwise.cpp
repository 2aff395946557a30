// Each elementwise op is unrolled over a thread's registers, so a long run of them on a large tile
// is a great deal of code. As one `map`, it is a loop that takes a few elements through the whole
// run, and only what enters and leaves it passes through local memory.
#include "passes/passes.h"
#include "schedule/code_size.h"

#include <llvm/ADT/SetVector.h>

namespace tilejit::codegen {
namespace {

/// Instructions for one element: the most in a loop, and the fewest for each tile in or out.
constexpr int most_work = 400, least_work_a_tile = 16;

class Roller {
public:
  explicit Roller(Function& function) : function_(function), uses_(function) {
    roll(*function.body);
    ir::follow_replacements(function);
  }

  int loops = 0;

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

  void roll(Block& block) {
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
        for (Block* region : op->regions) roll(*region);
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
    if (run.work > least_work_a_tile * (count_of(inputs) + count_of(outputs)))
      return append_map(b, run.ops.getArrayRef(), inputs.getArrayRef(), outputs);
    for (Op* op : run.ops) b.append(*op);
  }

  void append_map(Builder& b, ArrayRef<Op*> ops, ArrayRef<Value*> inputs,
                  ArrayRef<Value*> outputs) {
    b.at = ops.front()->at;
    Op& map = b.create(Opcode::map, {}, inputs);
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
    ++loops;
  }

  Function& function_;
  const Uses uses_;
};

} // namespace

void roll_elementwise(Function& function, Remarks& remarks) {
  if (const int loops = Roller(function).loops)
    remarks.add("long runs of elementwise ops became {} loops, to keep the code short", loops);
}

} // namespace tilejit::codegen
