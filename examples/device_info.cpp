// Every attribute of the device, led by the three that tile sizes depend on most.
#include "support/measure.h"

using namespace example;

int main(int argc, char** argv) {
  return guarded([&] {
    Options(argc, argv,
            "Lists the attributes of the device that TILEJIT_DEVICE names, or of GPU 0.")
        .finish();
    const tj::Device device = tj::Device::best();
    fmt::print("{}, target {}\n", device.name(), device.arch());

    const std::string leading[] = {"L2CacheSize", "MaxSharedMemoryPerMultiprocessor", "ClockRate"};
    if (device.is_gpu())
      for (const std::string& name : leading) fmt::print("{}: {}\n", name, attribute(name));
    for (const auto& [name, value] : device.attributes())
      if (std::find(std::begin(leading), std::end(leading), name) == std::end(leading))
        fmt::print("{}: {}\n", name, value);
  });
}
