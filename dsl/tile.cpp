#include "operands.h"

#include <memory>

namespace tilejit {
namespace detail {
namespace {

using dsl::Tracer;

dsl::Content content_of(Tracer& tracer, uint64_t trace, dsl::Slot slot) {
  if (trace == tracer.id) return tracer.read(slot);
  if (trace == 0) return {};
  return {nullptr, "belongs to another kernel, or to another variant of this one"};
}

bool has_outer(const Tiles& tiles) { return llvm::any_of(tiles, Access::is_outer); }

/// What a vector's own move assignment does.
void take_buffer(Tiles& to, Tiles& from) {
  Tiles taken(std::move(from));
  std::destroy_at(&to);
  std::construct_at(&to, std::move(taken));
}

} // namespace

Variable::Variable() {
  if (Tracer* tracer = Tracer::active()) {
    trace_ = tracer->id;
    slot_ = tracer->declare({});
  }
}

Variable::Variable(const Variable& other, Location at) {
  *this = other;
  if (Tracer* tracer = Tracer::active()) tracer->note_copy(slot_, at);
}

Variable::Variable(Variable&& other) noexcept : trace_(other.trace_), slot_(other.slot_) {
  Tracer* tracer = Tracer::active();
  if (tracer && trace_ == tracer->id) slot_ = tracer->move_from(slot_);
}

Variable& Variable::operator=(const Variable& other) {
  if (this == &other) return *this;
  Tracer* tracer = Tracer::active();
  if (!tracer) {
    trace_ = other.trace_;
    return *this;
  }
  const dsl::Content content = content_of(*tracer, other.trace_, other.slot_);
  slot_ = trace_ == tracer->id ? tracer->write(slot_, content) : tracer->declare(content);
  trace_ = tracer->id;
  return *this;
}

Variable::~Variable() {
  Tracer* tracer = Tracer::active();
  if (tracer && trace_ == tracer->id) tracer->destroy(slot_);
}

ir::Value* Access::read(const Variable& variable, const char* what, Location at) {
  const dsl::Content content = content_of(Tracer::current(at), variable.trace_, variable.slot_);
  if (!content.value) fail(at, "this {} {}", what, content.trouble);
  return content.value;
}

void Access::write(Variable& variable, ir::Value* value) {
  variable.slot_ = Tracer::current({}).write(variable.slot_, {value});
}

bool Access::is_outer(const Tile& tile) {
  const Tracer* tracer = Tracer::active();
  return tracer && tile.variable_.trace_ == tracer->id && tracer->is_outer(tile.variable_.slot_);
}

Location location_of(const Tile& x) { return Access::value(x, {})->location(); }

void move_tiles(Tiles& to, Tiles& from) noexcept {
  if (to.size() == from.size() && (has_outer(to) || has_outer(from))) {
    llvm::copy(from, to.begin());
    // Tiles from outside must stay, for the times that the region does not run.
    if (!has_outer(from)) from.clear();
    return;
  }
  if (has_outer(from)) Tracer::active()->note_container_change();
  take_buffer(to, from);
}

void swap_tiles(Tiles& a, Tiles& b) noexcept {
  if (has_outer(a) || has_outer(b)) {
    if (a.size() == b.size()) return void(std::swap_ranges(a.begin(), a.end(), b.begin()));
    Tracer::active()->note_container_change();
  }
  Tiles first(std::move(a));
  take_buffer(a, b);
  take_buffer(b, first);
}

} // namespace detail

using detail::Access;

Tile::Tile(detail::Literal value, bool is_wide, Location at) {
  DType dtype = dsl::default_type(value);
  if (is_wide && dtype == i32) {
    dtype = i64;
    dsl::Tracer::current(at).note_grown_type(at);
  }
  // A float has no digits to lose, and is an f32 from the start.
  Access::write(variable_, is_wide || dtype != f32
                               ? dsl::host_number(value, dtype, at)
                               : dsl::builder(at).constant(f32, ir::convert(value.bits, f64, f32)));
}

DType Tile::dtype(Location at) const { return Access::value(*this, at)->type.dtype; }

Shape Tile::shape(Location at) const {
  const ir::Dims& shape = Access::value(*this, at)->type.shape;
  return {shape.begin(), shape.end()};
}

int64_t Tile::shape(int axis, Location at) const {
  const ir::Type& type = Access::value(*this, at)->type;
  return type.shape[checked_axis(axis, type.rank(), at)];
}

DType View::dtype(Location at) const { return Access::value(*this, at)->type.dtype; }

int View::rank(Location at) const { return Access::value(*this, at)->type.rank(); }

Tile View::shape(int axis, Location at) const {
  const ir::TensorView view(Access::value(*this, at));
  return dsl::tile(view.extent(checked_axis(axis, view.rank(), at)));
}

View View::slice(int axis, const Operand& start, const Operand& stop) const {
  using enum ir::Opcode;
  ir::Builder b = dsl::builder(start);
  const ir::TensorView view(Access::value(*this, b.at));
  axis = checked_axis(axis, view.rank(), b.at);
  ir::Value* extent = b.cast(view.extent(axis), i64);
  const auto clamped = [&](const Operand& bound, ir::Value* lowest) {
    ir::Value* wide = b.cast(dsl::scalar_index(bound), i64);
    return b.binary(min, b.binary(max, wide, lowest), extent);
  };
  ir::Value* first = clamped(start, b.integer(i64, 0));
  ir::Value* length = b.binary(sub, clamped(stop, first), first);

  ir::Values parts = view.value()->def->operands;
  parts[0] = b.value(offset_pointer, parts[0]->type,
                     {parts[0], b.binary(mul, first, b.cast(view.stride(axis), i64))});
  parts[1 + axis] = b.cast(length, view.extent(axis)->type.dtype);
  return Access::view(
      b.value(make_tensor_view, view.value()->type, parts, ir::Parameter{view.argument()}));
}

} // namespace tilejit
