#include "cpu/cpu_backend.h"
#include "cuda/cuda_backend.h"
#include "environment.h"

namespace tilejit {

using detail::Access;

Device Device::best() {
  const std::string chosen = runtime::environment("TILEJIT_DEVICE");
  StringRef rest = chosen;
  int index = 0;
  if (chosen == "cpu") return cpu();
  if (chosen == "cuda" || (rest.consume_front("cuda:") && !rest.getAsInteger(10, index)))
    return cuda(index);
  if (!chosen.empty()) fail({}, "TILEJIT_DEVICE is {}, but takes cpu or cuda:N", in_quotes(chosen));
  if (cuda_count() > 0) return cuda(0);
  static std::once_flag told;
  std::call_once(told, [] {
    fmt::print(stderr, "tilejit: running on the CPU interpreter, because {}\n",
               runtime::why_no_gpu());
  });
  return cpu();
}

Device Device::cuda(int index) { return Access::device(runtime::cuda_backend(index)); }

Device Device::cpu() {
  static auto* const backend = new runtime::CpuBackend;
  return Access::device(*backend);
}

int Device::cuda_count() { return runtime::gpu_count(); }
bool Device::is_gpu() const { return backend_->is_gpu(); }
std::string Device::name() const { return backend_->name(); }
std::string Device::arch() const { return backend_->arch(); }
std::vector<Device::Attribute> Device::attributes() const { return backend_->attributes(); }
Stream Device::stream() const { return Stream::wrap(*this, nullptr); }
void Device::synchronize() const { backend_->synchronize(std::nullopt); }

Stream Device::new_stream() const {
  const std::shared_ptr<void> owner = backend_->new_stream();
  return {*this, owner.get(), owner};
}

double Device::time(const std::function<void(const Stream&)>& enqueue) const {
  return backend_->time(new_stream(), enqueue);
}

void Stream::synchronize() const { Access::backend(device_).synchronize(handle_); }

Event Stream::record() const { return {device_, Access::backend(device_).record(handle_)}; }

void Stream::wait(const Event& event) const {
  if (!device_.is_gpu() || !event.device_.is_gpu()) return event.synchronize();
  Access::backend(device_).wait(handle_, event.handle_.get());
}

bool Event::is_done() const { return Access::backend(device_).is_done(handle_.get()); }
void Event::synchronize() const { Access::backend(device_).wait(std::nullopt, handle_.get()); }

double Event::seconds_since(const Event& start, Location at) const {
  if (start.device_ != device_)
    fail(at, "these events are on {} and {}, which have no clock in common", start.device_.name(),
         device_.name());
  start.synchronize();
  synchronize();
  return Access::backend(device_).seconds_between(start.handle_.get(), handle_.get());
}

double detail::Backend::time(const Stream&, const std::function<void(const Stream&)>&) {
  fail({}, "only a GPU can be timed, and this is {}", name());
}

} // namespace tilejit
