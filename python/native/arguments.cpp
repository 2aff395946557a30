#include "arguments.h"

#include "bindings.h"

#include <tilejit/dlpack.h>

namespace tilejit::python {
namespace {

/// DLPack's table of C functions, with which a producer hands over a tensor without running Python.
struct Exchange {
  std::uint32_t major, minor;
  const Exchange* older;
  void* allocate;
  int (*export_tensor)(void* object, DLManagedTensorVersioned** out);
  void *import_tensor, *lend_tensor;
  int (*current_stream)(std::int32_t device_type, std::int32_t index, void** out);
};

/// How a DLManagedTensorVersioned starts.
struct Exported {
  std::uint32_t major, minor;
  void* context;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  void* data;
  std::int32_t device_type, index;
};

const Exchange* exchange_for(nb::handle object) {
  static const nb::handle name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object.type(), name, nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return nullptr;
  const auto* exchange =
      static_cast<Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (exchange && exchange->major != 1) exchange = exchange->older;
  return exchange;
}

Tensor adopt(DLManagedTensorVersioned* managed) {
  try {
    return from_dlpack(managed, nowhere);
  } catch (...) {
    if (const auto deleter = reinterpret_cast<Exported*>(managed)->deleter) deleter(managed);
    throw;
  }
}

/// A capsule frees its tensor unless it is renamed.
template <class Managed> Tensor adopt(nb::handle capsule, const char* name, const char* used) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (!managed) nb::raise_python_error();
  Tensor tensor = from_dlpack(managed, nowhere);
  PyCapsule_SetName(capsule.ptr(), used);
  return tensor;
}

[[noreturn]] void refuse(const char* wanted, nb::handle object) {
  nb::raise_type_error("expected %s, not %s", wanted, nb::inst_name(object).c_str());
}

Argument integer_from(nb::handle object) {
  const nb::object integer = nb::steal(PyNumber_Index(object.ptr()));
  if (!integer) nb::raise_python_error();
  if (std::int64_t value = 0; nb::try_cast(integer, value)) return value;
  if (std::uint64_t value = 0; nb::try_cast(integer, value)) return value;
  throw Error("an integer argument must fit in 64 bits");
}

} // namespace

Tensor Arguments::tensor(nb::handle object) {
  has_tensors_ = true;
  const Exchange* exchange = exchange_for(object);
  if (!exchange) return through_capsule(object);
  DLManagedTensorVersioned* managed = nullptr;
  if (exchange->export_tensor(object.ptr(), &managed) != 0) nb::raise_python_error();
  Tensor tensor = adopt(managed);
  if (!stream_ && tensor.device().is_gpu()) {
    const auto& exported = *reinterpret_cast<Exported*>(managed);
    void* handle = nullptr;
    if (exchange->current_stream(exported.device_type, exported.index, &handle) != 0)
      nb::raise_python_error();
    stream_ = Stream::wrap(tensor.device(), handle);
  }
  return tensor;
}

Tensor Arguments::through_capsule(nb::handle object) {
  if (!nb::hasattr(object, "__dlpack__")) refuse("a tensor with __dlpack__", object);
  static const nb::handle export_to =
      nb::object(nb::module_::import_("tilejit._dlpack").attr("export")).release();
  const nb::object both =
      export_to(object, stream_ ? nb::cast(std::uintptr_t(stream_->handle())) : nb::none());
  const nb::object capsule = both[0];
  Tensor tensor = PyCapsule_IsValid(capsule.ptr(), "dltensor")
                      ? adopt<DLManagedTensor>(capsule, "dltensor", "used_dltensor")
                      : adopt<DLManagedTensorVersioned>(capsule, "dltensor_versioned",
                                                        "used_dltensor_versioned");
  if (!stream_ && tensor.device().is_gpu())
    stream_ =
        Stream::wrap(tensor.device(), __builtin_bit_cast(void*, nb::cast<std::uintptr_t>(both[1])));
  return tensor;
}

Argument Arguments::any(nb::handle object) {
  PyObject* const plain = object.ptr();
  if (PyBool_Check(plain)) return plain == Py_True;
  if (PyLong_Check(plain)) return integer_from(object);
  if (PyFloat_Check(plain)) return PyFloat_AsDouble(plain);
  if (PyUnicode_Check(plain)) return detail::dtype_named(nb::str(object).c_str());
  if (nb::hasattr(object.type(), "__dlpack__")) return tensor(object);
  // NumPy's scalars.
  if (PyIndex_Check(plain)) return integer_from(object);
  if (double value = 0; nb::try_cast(object, value)) return value;
  refuse("a tensor, a number or the name of a type", object);
}

Stream Arguments::stream() const {
  return stream_ ? *stream_ : has_tensors_ ? Device::cpu().stream() : Device::best().stream();
}

Grid grid_from(nb::handle object) {
  Grid grid(1, 1, 1, nowhere);
  const bool is_list = PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
  const size_t axes = is_list ? nb::len(object) : 1;
  bool is_grid = axes >= 1 && axes <= grid.size.size();
  for (size_t axis = 0; is_grid && axis < axes; ++axis) {
    const nb::object size = is_list ? object[axis] : nb::borrow(object);
    // A tensor of one element can pass for an integer, but here it means that the grid was left
    // out.
    is_grid = (PyLong_Check(size.ptr()) || !nb::hasattr(size, "__dlpack__")) &&
              PyIndex_Check(size.ptr()) && nb::try_cast(size, grid.size[axis]);
  }
  if (!is_grid) refuse("a grid first: an integer, or a tuple of up to three", object);
  return grid;
}

} // namespace tilejit::python
