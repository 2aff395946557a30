// A device whose kernels have lost some text, to show that the soak notices.
#include "backend.h"
#include "soak/soak.h"

#include <deque>

namespace soak {
namespace {

class Editing : public tj::detail::Backend {
public:
  Editing(Backend& real, std::string text) : real_(real), text_(std::move(text)) {}

  std::unique_ptr<tj::detail::Executable>
  prepare(std::shared_ptr<tj::runtime::Variant> variant) override {
    auto& cuda = const_cast<std::string&>(variant->lowered().cuda);
    // The semicolon stays, since an `if` may stand before it.
    const size_t length = text_.size() - text_.ends_with(';');
    for (size_t at = cuda.find(text_); at != std::string::npos; at = cuda.find(text_, at + 1))
      cuda.erase(at, length);
    return real_.prepare(std::move(variant));
  }

  bool is_gpu() const override { return real_.is_gpu(); }
  std::string name() const override { return real_.name(); }
  std::string arch() const override { return real_.arch(); }
  std::vector<tj::Device::Attribute> attributes() const override { return real_.attributes(); }
  std::shared_ptr<void> allocate(size_t bytes, tj::Location at) override {
    return real_.allocate(bytes, at);
  }
  void lend(void* stream, size_t bytes, tj::Location at,
            tj::function_ref<void(void*)> use) override {
    real_.lend(stream, bytes, at, use);
  }
  void copy(void* to, const void* from, size_t bytes) override { real_.copy(to, from, bytes); }
  void copy_on(void* stream, void* to, const void* from, size_t bytes) override {
    real_.copy_on(stream, to, from, bytes);
  }
  void fill_on(void* stream, void* to, std::uint8_t byte, size_t bytes) override {
    real_.fill_on(stream, to, byte, bytes);
  }
  std::shared_ptr<void> record(void* stream) override { return real_.record(stream); }
  bool is_done(void* event) override { return real_.is_done(event); }
  void wait(std::optional<void*> stream, void* event) override { real_.wait(stream, event); }
  double seconds_between(void* start, void* stop) override {
    return real_.seconds_between(start, stop);
  }
  std::shared_ptr<void> new_stream() override { return real_.new_stream(); }
  void synchronize(std::optional<void*> stream) override { real_.synchronize(stream); }

private:
  Backend& real_;
  std::string text_;
};

} // namespace

tj::Device without(tj::Device device, const std::string& text) {
  using tj::detail::Access;
  static std::deque<Editing> backends;
  return Access::device(backends.emplace_back(Access::backend(device), text));
}

} // namespace soak
