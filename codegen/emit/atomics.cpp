// Atomics. Each is relaxed, with fences around for the order that was asked.
#include "emit/emitter.h"

namespace tilejit::codegen {
namespace {

/// An expression that updates the element in register `r`, and gives its old value.
std::string atomic_text(const Emitter& out, const MemoryOp& access, bool is_system) {
  using enum ir::Atomic::Kind;
  const ir::Atomic& atomic = access.op.get<ir::Atomic>();
  const DType dtype = access.tile().dtype;
  const std::string value = out.element(access.value());
  if (atomic.kind == load)
    return fmt::format("from_bits<{}>(read_atomically<{}, {}>(address(r)))", dtype, size_of(dtype),
                       is_system);
  if (atomic.kind == cas)
    return fmt::format(
        "from_bits<{}>(compare_and_swap<{}, {}>(address(r), bits_of({}), bits_of({})))", dtype,
        size_of(dtype), is_system, out.element(access.expected()), value);

  const bool orders = atomic.kind == min || atomic.kind == max;
  if (size_of(dtype) >= 4 && !(orders && ir::is_float(dtype))) {
    static constexpr const char* names[] = {"Add", "Min", "Max", "And", "Or", "Xor", "Exch"};
    const bool is_typed = orders || (atomic.kind == add && ir::is_float(dtype));
    return fmt::format("bitcast<{0}>(atomic{1}{2}(({3}*)address(r), bitcast<{3}>({4})))", dtype,
                       names[static_cast<int>(atomic.kind)], is_system ? "_system" : "",
                       is_typed              ? dtype
                       : size_of(dtype) == 4 ? u32
                                             : u64,
                       value);
  }
  const DType wide = ir::arithmetic_type(dtype);
  const std::string updated = atomic.kind == xchg
                                  ? value
                                  : cast_text(arithmetic_text(atomic.combiner(), wide,
                                                              {cast_text("old", dtype, wide),
                                                               cast_text(value, dtype, wide)}),
                                              wide, dtype);
  return fmt::format("atomic_update<{}>(address(r), [&]({} old) {{ return {}; }})", is_system,
                     dtype, updated);
}

void emit_updates(Emitter& out, const MemoryOp& access, const std::string& results) {
  const Access& plan = access.op.annotations.get<Access>();
  const ir::Atomic& atomic = access.op.get<ir::Atomic>();
  const DType dtype = access.tile().dtype;
  const bool is_system = atomic.scope == MemoryScope::system;
  if (plan.is_reduction)
    return out.line("{0} add_global<{1}, {2}>(address(r), pack<{1}>({3} + r).w, inside(r));",
                    each_vector(out, access), plan.vector, is_system,
                    out.array_of(access.value(), plan.layout));
  if (atomic.kind == ir::Atomic::Kind::xchg && out.uses.of(access.op.result()).empty())
    return out.line("{} if (inside(r)) write_atomically<{}, {}>(address(r), bits_of({}));",
                    out.loop(plan.layout.size()), size_of(dtype), is_system,
                    out.element(access.value()));
  out.line("{} {}[r] = inside(r) ? {} : {};", out.loop(plan.layout.size()), results,
           atomic_text(out, access, is_system), literal(0, dtype));
}

} // namespace

void emit_atomic(Emitter& out, const Op& op) {
  static constexpr const char* scopes[] = {"_block", "", "_system"};
  const Access& plan = op.annotations.get<Access>();
  const ir::Atomic& atomic = op.get<ir::Atomic>();
  const char* scope = scopes[static_cast<int>(atomic.scope)];
  const std::string results = out.declare(op.result(), plan.layout);
  out.block("", [&] {
    emit_addressing(out, MemoryOp(op), plan);
    if (atomic.releases()) out.line("__threadfence{}();", scope);
    emit_updates(out, MemoryOp(op), results);
    if (atomic.acquires()) out.line("__threadfence{}();", scope);
    if (op.annotations.has<Urgent>()) out.line("end_basic_block();");
  });
}

} // namespace tilejit::codegen
