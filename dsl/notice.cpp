#include "notice.h"

#include <fmt/ranges.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <tuple>

namespace tilejit {
namespace {

constexpr std::array<std::string_view, 6> kind_names = {"fit",    "product", "range",
                                                        "region", "unroll",  "variants"};
static_assert(kind_names.size() == static_cast<size_t>(Notice::variants) + 1);

enum class Action : std::uint8_t { print, ignore, raise };
using Actions = std::array<Action, kind_names.size()>;

/// Later settings override earlier ones.
void apply_settings(StringRef settings, Actions& actions, const char* source) {
  SmallVector<StringRef> list;
  settings.split(list, ',', -1, false);
  for (const StringRef setting : list) {
    const bool for_all = !setting.contains('=');
    const StringRef word = (for_all ? setting : setting.split('=').second).trim();
    const auto kind = llvm::find(kind_names, std::string_view(setting.split('=').first.trim()));
    if ((word != "on" && word != "off" && word != "error") ||
        (!for_all && kind == kind_names.end()))
      fail({}, "{} has {}, but takes on, off or error, alone or after KIND=; the kinds are {}",
           source, in_quotes(setting), fmt::join(kind_names, ", "));
    const Action action = word == "on"    ? Action::print
                          : word == "off" ? Action::ignore
                                          : Action::raise;
    if (for_all)
      actions.fill(action);
    else
      actions[kind - kind_names.begin()] = action;
  }
}

struct State {
  std::mutex mutex;
  std::string from_code;
  std::set<std::tuple<std::string, int, Notice>> given;

  Action action_for(Notice kind) const {
    Actions actions = {};
    if (const char* settings = std::getenv("TILEJIT_NOTICES"))
      apply_settings(settings, actions, "TILEJIT_NOTICES");
    apply_settings(from_code, actions, "");
    return actions[static_cast<size_t>(kind)];
  }
};

/// Never destroyed, since a static destructor may launch a kernel.
State& notices() {
  static auto* state = new State;
  return *state;
}

} // namespace

void give_notice(Location at, Notice kind, fmt::string_view format, fmt::format_args args) {
  State& state = notices();
  const std::scoped_lock lock(state.mutex);
  const Action action = state.action_for(kind);
  if (action == Action::ignore) return;
  const std::string text =
      fmt::format("{} [TILEJIT_NOTICES={}=off silences this]", fmt::vformat(format, args),
                  kind_names[static_cast<size_t>(kind)]);
  if (action == Action::raise) throw Error(text, at);
  if (state.given.emplace(at.file ? at.file : text, at.line, kind).second)
    std::fputs(Error(fmt::format("tilejit notice: {}\n", text), at).what(), stderr);
}

bool wants_notice(Notice kind) {
  const std::scoped_lock lock(notices().mutex);
  return notices().action_for(kind) != Action::ignore;
}

void set_notices(std::string_view settings) {
  Actions checked = {};
  apply_settings(settings, checked, "the argument of set_notices");
  const std::scoped_lock lock(notices().mutex);
  notices().from_code = settings;
}

} // namespace tilejit
