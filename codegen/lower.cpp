#include "lower.h"

#include "emit/emit.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/passes.h"
#include "plan/planning.h"

namespace tilejit::codegen {
namespace {

std::string with_layouts(const Function& function, const Plan& plan) {
  return ir::print(function, [&](const Op& op) -> std::string {
    const bool has_layout = !op.results.empty() && op.result()->type.is_distributed() &&
                            plan.layouts.count(op.result());
    return has_layout ? plan.layouts.lookup(op.result()).text() : "";
  });
}

} // namespace

Lowered lower(const Function& with_facts, const Request& request,
              function_ref<void(StringRef, const std::string&)> on_pass) {
  Lowered lowered{ir::clone(with_facts), Plan(request)};
  Function& function = *lowered.function;
  Plan& plan = lowered.plan;
  const auto run = [&](const char* name, auto pass) {
    if constexpr (std::is_invocable_v<decltype(pass), Function&>)
      pass(function);
    else
      pass(function, plan);
    ir::verify(function, name);
    if (on_pass) on_pass(name, with_layouts(function, plan));
  };

  run("simplify", simplify);
  run("fold_indices", fold_indices);
  run("regroup", regroup);
  run("stage_operands", stage_operands);
  run("share_barriers", share_barriers);
  run("borrow_rings", borrow_rings);
  run("choose_threads", choose_threads);
  run("batch_loads", batch_loads);
  run("map_grid", map_grid);
  run("specialize_warps", specialize_warps);
  run("rotate_products", rotate_products);
  run("assign_layouts", assign_layouts);
  run("allocate_shared", allocate_shared);
  run("limit_code_size", limit_code_size);
  run("pack_fragments", pack_fragments);
  run("schedule_mma", schedule_mma);
  run("insert_barriers", insert_barriers);
  run("cut_into_sections", cut_into_sections);
  emit(lowered);
  return lowered;
}

} // namespace tilejit::codegen
