// The named choices of one seed. Each has dice of its own, so that forcing one changes no other.
#pragma once

#include "fuzz/generators/dice.h"
#include "fuzz/generators/products.h"

#include <llvm/Support/xxhash.h>

namespace fuzz {

class Choices {
public:
  Choices(const Recipe& recipe, Record& record) : recipe_(recipe), record_(record) {}

  Dice dice(const std::string& name) const {
    return Dice(recipe_.seed * 0x9e3779b97f4a7c15 + llvm::xxHash64(scope_ + name));
  }

  /// The first alternative is the plainest, and is taken `plain_percent` times in 100. An empty one
  /// is not possible here.
  std::string among(const std::string& name, int plain_percent, std::vector<std::string> paths) {
    std::erase(paths, "");
    Dice own = dice(name);
    // Some programs must be plain enough for the compiler's fastest paths.
    const bool is_calm = recipe_.seed % 4 == 0 && name != "form";
    const bool is_plain = own.below(100) < plain_percent || (is_calm && !own.one_in(3)) ||
                          paths.size() == 1 || kept_plain_.contains(name) ||
                          recipe_.plain.contains(scope_ + name);
    const std::string& path = paths[is_plain ? 0 : 1 + own.below(std::ssize(paths) - 1)];
    if (!is_plain) record_.fancy.push_back(scope_ + name);
    const std::string label = name + ": ";
    for (const std::string& other : paths) record_.offered.insert(label + other);
    record_.taken.insert(label + path);
    return path;
  }
  int number(const std::string& name, int plain_percent, std::initializer_list<int> numbers) {
    std::vector<std::string> paths;
    for (const int x : numbers) paths.push_back(std::to_string(x));
    return std::stoi(among(name, plain_percent, paths));
  }
  tj::DType dtype(const std::string& name, int plain_percent, const std::vector<tj::DType>& types) {
    std::vector<std::string> paths;
    paths.reserve(types.size());
    for (const tj::DType x : types) paths.emplace_back(tj::name_of(x));
    return types[std::find(paths.begin(), paths.end(), among(name, plain_percent, paths)) -
                 paths.begin()];
  }
  bool chance(const std::string& name, int percent) {
    return among(name, 100 - percent, {"no", "yes"}) == "yes";
  }

  /// From now on, in every scope.
  void keep_plain(std::set<std::string> names) { kept_plain_ = std::move(names); }

  /// While it lives, choices are apart from those of the same name elsewhere.
  class Scope {
  public:
    Scope(Choices& choices, const std::string& name)
        : choices_(choices), outer_(std::exchange(choices.scope_, choices.scope_ + name + "/")) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { choices_.scope_ = outer_; }

  private:
    Choices& choices_;
    std::string outer_;
  };

private:
  const Recipe& recipe_;
  Record& record_;
  std::string scope_;
  std::set<std::string> kept_plain_;
};

inline std::string only_if(bool is_possible, const char* path) { return is_possible ? path : ""; }

} // namespace fuzz
