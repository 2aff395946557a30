// Copies into a tensor, in stream order: by the copy engine where the bytes lie alike, and else by
// a kernel, with a stop on the way for host memory that the GPU cannot reach.
#include "backend.h"
#include "preamble.h"

namespace tilejit {
namespace {

using detail::Access;

/// Whether the elements fill their span, each once.
bool is_dense(const Tensor& tensor) {
  SmallVector<std::pair<int64_t, int64_t>> axes;
  for (auto [extent, stride] : llvm::zip(tensor.shape(), tensor.strides()))
    if (extent > 1) axes.emplace_back(std::abs(stride), extent);
  llvm::sort(axes);
  int64_t covered = 1;
  return llvm::all_of(axes, [&](const auto& axis) {
    return axis.first == std::exchange(covered, covered * axis.second);
  });
}

void copy_on_host(const Tensor& to, const Tensor& from, int axis = 0, int64_t to_offset = 0,
                  int64_t from_offset = 0) {
  const bool is_run = axis == to.rank() - 1 && to.strides()[axis] == 1;
  if (axis == to.rank() || is_run) {
    const int bytes = size_of(from.dtype());
    return ir::convert_run(static_cast<std::byte*>(to.data()) + to_offset * size_of(to.dtype()),
                           to.dtype(), static_cast<std::byte*>(from.data()) + from_offset * bytes,
                           from.dtype(), is_run ? to.shape()[axis] : 1,
                           is_run ? from.strides()[axis] * bytes : 0);
  }
  for (int64_t i = 0; i < to.shape()[axis]; ++i)
    copy_on_host(to, from, axis + 1, to_offset + i * to.strides()[axis],
                 from_offset + i * from.strides()[axis]);
}

/// For an unpinned `host` that lies otherwise than its partner on the GPU.
void copy_in_stages(const Tensor& to, const Tensor& from, const Tensor& host, const Stream& stream,
                    Location at) {
  detail::Backend& backend = Access::backend(stream.device());
  if (host.device().is_gpu())
    fail(at,
         "a copy between two GPUs needs tensors of one type, with the same strides and no gaps");
  if (backend.is_capturing(stream.handle()))
    fail(at, "a graph cannot rearrange unpinned host memory; use Tensor::pinned");
  const Tensor packed = Tensor::empty(Device::cpu(), to.shape(), to.dtype(), at);
  backend.lend(stream.handle(), packed.size() * size_of(to.dtype()), at, [&](void* memory) {
    Tensor staged = packed;
    Access::move(staged, stream.device(), memory, nullptr);
    if (&host == &from) {
      copy_on_host(packed, from);
      staged.copy_from(packed, stream, at);
      to.copy_from(staged, stream, at);
    } else {
      staged.copy_from(from, stream, at);
      packed.copy_from(staged, stream, at);
      copy_on_host(to, packed);
    }
  });
}

void check_copy(const Tensor& to, const Tensor& from, const Stream& stream, Location at) {
  runtime::check_has_memory(to, at);
  runtime::check_has_memory(from, at);
  if (to.shape() != from.shape())
    fail(at, "a tensor of shape {} cannot be copied into one of shape {}", shape_text(from.shape()),
         shape_text(to.shape()));
  if (Access::is_read_only(to)) fail(at, "the tensor to copy into is read-only");
  for (auto [extent, stride] : llvm::zip(to.shape(), to.strides()))
    if (extent > 1 && stride == 0)
      fail(at, "the tensor to copy into repeats its elements: its strides are {}",
           shape_text(to.strides()));
  const Device device = stream.device();
  if ((to.device().is_gpu() || from.device().is_gpu()) &&
      (!device.is_gpu() || (to.device() != device && from.device() != device)))
    fail(at, "this copy is from {} to {}, so it cannot go on a stream of {}", from.device().name(),
         to.device().name(), device.name());
}

} // namespace

void Tensor::copy_from(const Tensor& source, const Stream& stream, Location at) const {
  check_copy(*this, source, stream, at);
  if (size() == 0 || runtime::are_one_view(*this, source)) return;
  const Device device = stream.device();
  detail::Backend& backend = Access::backend(device);
  const runtime::Addresses to = runtime::addresses_of(*this), from = runtime::addresses_of(source);
  if (runtime::may_overlap(*this, source)) {
    // The source is read whole before any of it is written.
    const Tensor aside =
        device_.is_gpu() ? empty(stream, shape_, dtype_, at) : empty(device_, shape_, dtype_, at);
    aside.copy_from(source, stream, at);
    return copy_from(aside, stream, at);
  }
  const bool reaches_to = runtime::can_reach(device, *this),
             reaches_from = runtime::can_reach(device, source);
  if (runtime::have_one_form(*this, source) && is_dense(source) && (reaches_to || reaches_from)) {
    backend.copy_on(stream.handle(), std::bit_cast<void*>(to.first),
                    std::bit_cast<void*>(from.first), to.end - to.first);
    // The driver only says that it may wait for unpinned memory.
    const bool is_unpinned =
        !(reaches_to ? source : *this).device().is_gpu() && reaches_to != reaches_from;
    if (is_unpinned && !backend.is_capturing(stream.handle())) stream.synchronize();
  } else if (!device_.is_gpu() && !source.device().is_gpu()) {
    stream.synchronize();
    copy_on_host(*this, source);
  } else if (reaches_to && reaches_from) {
    runtime::copying(*this, source, at).launch(stream);
  } else {
    copy_in_stages(*this, source, reaches_to ? source : *this, stream, at);
  }
}

} // namespace tilejit
