#include "variant.h"

#include "fast_math.h"
#include "ir/printer.h"
#include "notice.h"
#include "passes/passes.h"

namespace tilejit::runtime {
namespace {

bool is_under_a_branch(const ir::Op& op) {
  const ir::Op* around = op.parent->parent;
  return around && (around->opcode == ir::Opcode::if_else || is_under_a_branch(*around));
}

/// Products of fp8 are done in f16 there, but f16 cannot hold these.
void notice_slow_product(const ir::Op& product, const codegen::Target& target) {
  const DType dtype = product.operands[0]->type.dtype;
  if ((dtype == bf16 || dtype == tf32) && !target.has_tensor_cores(dtype))
    notice(product.at, Notice::product,
           "the tensor cores of sm_{} take no {}, so this mma is done by scalar multiply-adds; "
           "astype both operands to f16 if their range allows",
           target.newest(), dtype);
}

} // namespace

Variant::Variant(const std::string& name, Location at, const std::function<void()>& body,
                 codegen::Request request)
    : function_(dsl::trace(name, at, body, request.facts.signature())),
      request_(std::move(request)) {
  if (request_.options.fast_math) dsl::apply_fast_math(*function_);
  ir::walk(*function_->body, [&](const ir::Op& op) {
    if (ir::MemoryOp::matches(op) && ir::MemoryOp(op).writes())
      written_ |= uint64_t{1} << ir::MemoryOp(op).view().argument();
    if (op.opcode == ir::Opcode::mma) notice_slow_product(op, request_.target);
    if (op.opcode != ir::Opcode::assume_div_by || is_under_a_branch(op)) return;
    const ir::Value* subject = op.operands[0];
    while (subject->defined_by(ir::Opcode::assume_div_by)) subject = subject->def->operands[0];
    if (const ir::Input* input = function_->input_of(subject))
      assumptions_.push_back({*input, &op});
  });
  // Others last too long to gain, and would give up their non-coherent loads.
  request_.facts.is_dependent |=
      request_.facts.grid.total_bits < 9 || ir::contains_op(*function_->body, ir::Opcode::mma);
  request_.facts.is_dependent &= request_.target.has_dependent_launch();
  codegen::add_facts(*function_, request_.facts);
}

std::string Variant::ir() const {
  const std::unique_ptr<ir::Function> copy = ir::clone(*function_);
  codegen::simplify(*copy);
  return ir::print(*copy);
}

const codegen::Lowered& Variant::lowered() {
  const std::lock_guard lock(mutex_);
  if (!lowered_) lowered_ = codegen::lower(*function_, request_);
  return *lowered_;
}

const Binary& Variant::binary() {
  const std::lock_guard lock(mutex_);
  if (!binary_)
    binary_ = &compile_cuda(lowered().cuda,
                            {lowered().arch, request_.options.line_info, lowered().is_cut},
                            function_->at);
  return *binary_;
}

std::string Variant::passes() const {
  std::string text;
  codegen::lower(*function_, request_, [&](StringRef pass, const std::string& ir) {
    text += fmt::format("// after {}\n{}\n", pass.str(), ir);
  });
  return text;
}

void Variant::check(const Launch& launch) const {
  for (uint64_t left = written_; left; left &= left - 1)
    if (const int i = std::countr_zero(left); launch.list(i)
                                                  ? launch.list(i)->is_read_only
                                                  : detail::Access::is_read_only(launch.tensor(i)))
      fail(launch.at,
           "argument {} of kernel {} is read-only, but the kernel writes it; pass a writable copy",
           i, in_quotes(launch.kernel));
  for (const auto& [input, op] : assumptions_) {
    const ir::Bits value = launch.input(input);
    const DType dtype = op->result()->type.dtype;
    if (!ir::is_multiple(value, dtype, op->get<ir::Divisor>().value))
      fail(op->at,
           "assume_div_by is false: {} is {} in the launch of {} at {}, not a multiple of {}",
           input.name(), ir::number_text(value, dtype), in_quotes(launch.kernel),
           location_text(launch.at), op->get<ir::Divisor>().value);
  }
}

} // namespace tilejit::runtime
