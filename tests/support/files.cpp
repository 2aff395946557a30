#include "support/files.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace test {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() : path_(fs::temp_directory_path() / "tilejit-test-XXXXXX") {
  if (!mkdtemp(path_.data())) throw std::runtime_error("cannot make " + path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<std::string> TemporaryFolder::files() const {
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_))
    paths.push_back(entry.path());
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_file(const std::string& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

Outcome run_shell(const std::string& command) {
  const TemporaryFolder folder;
  const int status = std::system(
      ("(" + command + ") >'" + folder / "out" + "' 2>'" + folder / "err" + "'").c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(folder / "out"),
          read_file(folder / "err")};
}

std::string disassemble(const std::string& cubin) {
  const TemporaryFolder folder;
  write_file(folder / "k.cubin", cubin);
  const Outcome done = run_shell("nvdisasm -c '" + folder / "k.cubin" + "'");
  return done.output + done.errors;
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (before_)
    setenv(name_, before_->c_str(), 1);
  else
    unsetenv(name_);
}

Capture::Capture(int descriptor) : descriptor_(descriptor), saved_(dup(descriptor)) {
  std::fflush(nullptr);
  const int file = open((folder_ / "text").c_str(), O_WRONLY | O_CREAT, 0600);
  dup2(file, descriptor);
  close(file);
}

std::string Capture::finish() {
  if (saved_ >= 0) {
    std::fflush(nullptr);
    dup2(saved_, descriptor_);
    close(saved_);
    saved_ = -1;
  }
  return read_file(folder_ / "text");
}

} // namespace test
