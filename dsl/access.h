// The library's way into the private parts of the public handles.
#pragma once

#include "tilejit/call.h"
#include "tilejit/reduce.h"

namespace tilejit::ir {
struct Value;
}

namespace tilejit::detail {

struct Access {
  /// Throws if the variable has no value here.
  static ir::Value* read(const Variable& variable, const char* what, Location at);
  static void write(Variable& variable, ir::Value* value);

  /// Whether it was declared outside the loop or branch that is being traced.
  static bool is_outer(const Tile& tile);

  static ir::Value* value(const Tile& tile, Location at) {
    return read(tile.variable_, "tile", at);
  }
  static ir::Value* value(const View& view, Location at) {
    return read(view.variable_, "view", at);
  }
  static Tile tile(ir::Value* value) { return holding<Tile>(value); }
  static View view(ir::Value* value) { return holding<View>(value); }
  static Views views(ir::Value* form) { return Views(view(form)); }

  static const Tile& tile(const Operand& operand) { return operand.tile_; }
  static const std::optional<Literal>& literal(const Operand& operand) { return operand.literal_; }
  static Location location(const Operand& operand) { return operand.at_; }
  static const std::vector<Operand>& list(const Indices& indices) { return indices.list_; }
  static const std::optional<std::vector<int>>& list(const Axes& axes) { return axes.list_; }

  static const Tensor* tensor(const Argument& argument) { return argument.tensor_; }
  static Literal literal(const Argument& argument) { return argument.value_; }
  static const List* list(const Argument& argument) { return argument.list_.get(); }
  static bool is_absent(const Argument& argument) { return argument.is_absent_; }
  static bool is_dtype(const Argument& argument) { return argument.is_dtype_; }
  static Kernel kernel(const std::string& name, const Definition& definition,
                       const KernelOptions& options, Location at) {
    return {name, definition, options, at};
  }
  static KernelState& state(const Kernel& kernel) { return *kernel.state_; }
  static Compilation& compilation(const CompiledKernel& built) { return *built.compilation_; }
  static const std::shared_ptr<Chain>& chain(const Call& call) { return call.chain_; }
  static std::shared_ptr<Chain>& chain(Call& call) { return call.chain_; }

  /// A tensor with no memory yet.
  static Tensor form(const Shape& shape, const Shape& strides, DType dtype) {
    return {Device::cpu(), nullptr, shape, strides, dtype};
  }
  /// Points `tensor` at other memory, which may have no owner.
  static void move(Tensor& tensor, Device device, void* data, const std::shared_ptr<void>& owner) {
    tensor.device_ = device;
    tensor.data_ = data;
    tensor.memory_ = Tensor::Memory::plain;
    tensor.owner_ = owner ? owner : std::shared_ptr<void>(owner, data);
  }
  /// Makes `view` one of `whole`, this many bytes from its first element.
  static void move_into(Tensor& view, const Tensor& whole, std::ptrdiff_t offset) {
    move(view, whole.device_, static_cast<std::byte*>(whole.data_) + offset, whole.owner_);
    view.memory_ = whole.memory_;
    view.is_read_only_ = whole.is_read_only_;
  }
  static void* owner(const Tensor& tensor) { return tensor.owner_.get(); }
  static bool was_moved_from(const Tensor& tensor) { return !tensor.owner_ && tensor.size() > 0; }

  static bool is_pinned(const Tensor& tensor) { return tensor.memory_ == Tensor::Memory::pinned; }
  static void make_pinned(Tensor& tensor) { tensor.memory_ = Tensor::Memory::pinned; }
  static bool is_temporary(const Tensor& tensor) {
    return tensor.memory_ == Tensor::Memory::temporary && tensor.owner_;
  }
  static void make_temporary(Tensor& tensor) { tensor.memory_ = Tensor::Memory::temporary; }
  static bool is_read_only(const Tensor& tensor) { return tensor.is_read_only_; }
  static void make_read_only(Tensor& tensor) { tensor.is_read_only_ = true; }

  static Backend& backend(Device device) { return *device.backend_; }
  static Device device(Backend& backend) { return Device(backend); }

private:
  template <class Handle> static Handle holding(ir::Value* value) {
    Handle handle;
    write(handle.variable_, value);
    return handle;
  }
};

} // namespace tilejit::detail
