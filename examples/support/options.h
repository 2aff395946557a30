// The command line of an example.
#pragma once

#include <tilejit/tilejit.h>

#include <string>
#include <vector>

namespace tj = tilejit;

namespace example {

using std::int64_t;

/// Each option is declared where it is read. `finish` then answers --help, or rejects the rest.
class Options {
public:
  Options(int argc, char** argv, std::string about);

  /// A positive number, with a smaller default for the interpreter.
  int64_t size(const std::string& name, const std::string& help, int64_t on_gpu, int64_t on_cpu);
  /// One size if it is given, and otherwise a sweep.
  tj::Shape sizes(const std::string& name, const std::string& help, const tj::Shape& on_gpu,
                  const tj::Shape& on_cpu);
  std::string text(const std::string& name, const std::string& help, const std::string& fallback);
  bool flag(const std::string& name, const std::string& help);
  void finish() const;

private:
  std::optional<std::string> take_value(const std::string& name);
  void describe(const std::string& usage, const std::string& help);

  std::vector<std::string> left_;
  std::string help_;
  bool wants_help_ = false;
};

/// Runs `body`, and turns what it throws into a message and a status for main.
int guarded(const std::function<void()>& body);

} // namespace example
