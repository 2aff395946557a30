#include "measure.h"

#include <algorithm>
#include <random>

namespace example {
namespace {

tj::Tensor flat(const tj::Tensor& x) {
  return tj::Tensor::wrap(x.device(), x.data(), {x.size()}, {1}, x.dtype());
}

tj::Tensor clone(const tj::Tensor& x) {
  static const tj::Kernel copy("clone", [](tj::View x, tj::View out) {
    tj::store(out, {tj::bid(0)}, tj::load(x, {tj::bid(0)}, {4096}));
  });
  tj::Tensor out = tj::Tensor::empty(x.device(), x.shape(), x.dtype());
  copy.launch(x.device().stream(), {tj::cdiv(x.size(), 4096)}, flat(x), flat(out));
  return out;
}

/// The time that the card's peak bandwidth and arithmetic allow; 0 for a peak that is not known.
double roofline_seconds(const Work& work) {
  const int sm = 10 * attribute("ComputeCapabilityMajor") + attribute("ComputeCapabilityMinor");
  const double bandwidth =
      2e3 * attribute("MemoryClockRate") * attribute("GlobalMemoryBusWidth") / 8;
  const double scalar = sm <= 80 ? 128 : 256, tensor = sm == 80        ? 2048
                                                       : sm == 90      ? 4096
                                                       : sm / 10 == 10 ? 8192
                                                                       : 1024;
  const double arithmetic = 1e3 * attribute("ClockRate") * attribute("MultiprocessorCount") *
                            (work.on_tensor_cores ? tensor : scalar);
  return bandwidth > 0 && arithmetic > 0 ? std::max(work.bytes / bandwidth, work.flops / arithmetic)
                                         : 0;
}

} // namespace

tj::Tensor random(const tj::Shape& shape, tj::DType dtype) {
  static std::minstd_rand engine;
  std::uniform_real_distribution<float> uniform(-1, 1);
  // The device allocates first, so that a size it cannot hold is refused in its words.
  Floats values(tj::Tensor::empty(tj::Device::best(), shape, dtype).size());
  for (float& value : values) value = uniform(engine);
  return tj::Tensor::from_host(tj::Device::best(), values, shape, dtype);
}

int attribute(const std::string& name) {
  static const std::vector<tj::Device::Attribute> all = tj::Device::best().attributes();
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const auto& one) { return one.name == name; });
  return found == all.end() ? 0 : found->value;
}

double bytes_of(const Tensors& tensors) {
  int64_t bytes = 0;
  for (const tj::Tensor& x : tensors) bytes += x.size() * tj::size_of(x.dtype());
  return static_cast<double>(bytes);
}

void check(const MakeCall& make, const Tensors& tensors,
           const std::function<double(int64_t)>& expected, double tolerance) {
  check([&] { make(tensors).launch(tensors[0].device().stream()); }, tensors.back(), expected,
        tolerance);
}

void check(const std::function<void()>& launch, const tj::Tensor& out,
           const std::function<double(int64_t)>& expected, double tolerance) {
  static const tj::Kernel poison("poison", [](tj::View out) {
    tj::store(out, {tj::bid(0)}, tj::full({4096}, NAN, out.dtype()));
  });
  poison.launch(out.device().stream(), {tj::cdiv(out.size(), 4096)}, flat(out));
  out.device().synchronize();
  launch();
  const Floats found = out.to_host<float>();
  for (int64_t i = 0; i < out.size(); ++i)
    if (const double wanted = expected(i);
        !(std::abs(found[i] - wanted) <= tolerance * std::max(1.0, std::abs(wanted))))
      throw std::runtime_error(
          fmt::format("mismatch: element {} is {}, not {}", i, found[i], wanted));
}

std::optional<double> time(const MakeCall& make, const Tensors& tensors) {
  const tj::Device device = tensors[0].device();
  if (!device.is_gpu()) return std::nullopt;
  const double sets =
      std::clamp(std::ceil(4.0 * attribute("L2CacheSize") / bytes_of(tensors)), 1.0, 256.0);
  std::vector<Tensors> copies(static_cast<size_t>(sets), tensors);
  std::vector<kernels::Call> calls;
  for (Tensors& set : copies) {
    if (!calls.empty()) std::transform(set.begin(), set.end(), set.begin(), clone);
    calls.push_back(make(set));
  }
  const size_t launches = std::max<size_t>(calls.size(), 10);
  return device.time([&](const tj::Stream& stream) {
    for (size_t i = 0; i < launches; ++i) calls[i % calls.size()].launch(stream);
  }) / static_cast<double>(launches);
}

std::string speed(std::optional<double> seconds, const Work& work) {
  if (!seconds) return "right (interpreter: not timed)";
  const double floor = roofline_seconds(work);
  return fmt::format("{:9.2f} us {:8.0f} {}{}", *seconds * 1e6,
                     (work.flops > 0 ? work.flops : work.bytes) / *seconds / 1e9,
                     work.flops > 0 ? "GFLOP/s" : "GB/s",
                     floor > 0 ? fmt::format(" {:5.1f}% of the roofline", 100 * floor / *seconds)
                               : "");
}

void run_both_ways(const std::string& label, const MakeCall& make, const Tensors& tensors,
                   const std::function<double(int64_t)>& expected, double tolerance,
                   const Work& work) {
  for (const bool regroup : {false, true}) {
    const MakeCall chosen = [&](const Tensors& set) {
      return regroup ? make(set) : make(set).with({.regroup = false});
    };
    check(chosen, tensors, expected, tolerance);
    const tj::AccessReport store =
        chosen(tensors).compile(tensors[0].device().arch()).report().accesses.back();
    fmt::print("{:26} {:16} {:3}% of each sector  {}\n", label,
               regroup ? "regrouped" : "one tile a block",
               100 * store.bytes_used / (32 * store.sectors), speed(time(chosen, tensors), work));
  }
}

} // namespace example
