// Files, child processes and the environment, for tests.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace test {

class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  /// The paths of its files, sorted.
  std::vector<std::string> files() const;

private:
  std::string path_;
};

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& text);

struct Outcome {
  int status;
  std::string output, errors;
};
Outcome run_shell(const std::string& command);
std::string disassemble(const std::string& cubin);

/// Sets a variable for as long as it lives.
class ScopedVariable {
public:
  ScopedVariable(const char* name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

private:
  const char* name_;
  std::optional<std::string> before_;
};

/// Diverts stdout or stderr until `finish`.
class Capture {
public:
  explicit Capture(int descriptor);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { finish(); }
  std::string finish();

private:
  TemporaryFolder folder_;
  int descriptor_, saved_;
};

} // namespace test
