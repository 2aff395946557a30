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

  static const Tile& tile(const Operand& operand) { return operand.tile_; }
  static const std::optional<Literal>& literal(const Operand& operand) { return operand.literal_; }
  static Location location(const Operand& operand) { return operand.at_; }
  static const std::vector<Operand>& list(const Indices& indices) { return indices.list_; }
  static const std::optional<std::vector<int>>& list(const Axes& axes) { return axes.list_; }

  static const Tensor* tensor(const Argument& argument) { return argument.tensor_; }
  static Literal literal(const Argument& argument) { return argument.value_; }
  static bool is_dtype(const Argument& argument) { return argument.is_dtype_; }
  static KernelState& state(const Kernel& kernel) { return *kernel.state_; }
  static Compilation& compilation(const CompiledKernel& built) { return *built.compilation_; }
  static const std::vector<Step>& steps(const Call& call) { return call.steps_; }
  static std::vector<Step>& steps(Call& call) { return call.steps_; }
  static const Tensor& form(const Temporary& temporary) { return *temporary.form_; }

  /// Points `tensor` at other memory.
  static void move(Tensor& tensor, Device device, void* data, std::shared_ptr<void> owner) {
    tensor.device_ = device;
    tensor.data_ = data;
    tensor.owner_ = std::move(owner);
  }

  static bool is_read_only(const Tensor& tensor) { return tensor.is_read_only_; }
  static void make_read_only(Tensor& tensor) { tensor.is_read_only_ = true; }

  static Backend& backend(Device device) { return *device.backend_; }
  static Device device(Backend& backend) { return Device(&backend); }

private:
  template <class Handle> static Handle holding(ir::Value* value) {
    Handle handle;
    write(handle.variable_, value);
    return handle;
  }
};

} // namespace tilejit::detail
