#include "arch.h"

namespace tilejit::codegen {

Arch Arch::named(const std::string& name, int max_sm, Location at) {
  StringRef rest = name;
  int sm = 0;
  if (!rest.consume_front("sm_") || rest.consumeInteger(10, sm) ||
      !(rest.empty() || rest == "a" || rest == "f"))
    fail(at, "{} is not a target; name one such as sm_80 or sm_90a", in_quotes(name));
  if (sm < 75) fail(at, "{} is too old: tilejit needs sm_75 or later", name);

  const auto with = [&](int shared_kib, int threads, int blocks) {
    const int reserved = sm >= 80 ? 1024 : 0;
    return Arch{name,
                max_sm ? std::min(sm, max_sm) : sm,
                shared_kib * 1024,
                shared_kib * 1024 + reserved,
                threads,
                blocks};
  };
  switch (sm) {
  case 75: return with(64, 1024, 16);
  case 80: return with(163, 2048, 32);
  case 86: return with(99, 1536, 16);
  case 87: return with(163, 1536, 16);
  case 90:
  case 100:
  case 103: return with(227, 2048, 32);
  default: return with(99, 1536, 24);
  }
}

} // namespace tilejit::codegen
