#include "disk_cache.h"
#include "support/testing.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

namespace {

using namespace test;
using tj::runtime::Binary;
using tj::runtime::DiskCache;

const Binary sample = {std::string("\177ELF\0\n", 6), "ptx\n", "log"};

bool holds_sample(const DiskCache& cache, const std::string& key) {
  const std::optional<Binary> found = cache.find(key);
  return found && found->cubin == sample.cubin && found->ptx == sample.ptx &&
         found->log == sample.log;
}

TEST_CASE("a compile fills the folder that TILEJIT_CACHE_DIR names") {
  const TemporaryFolder folder;
  const ScopedVariable where("TILEJIT_CACHE_DIR", folder.path());
  const std::string cubin = tj::Kernel("only compiled here", [] {}).compile("sm_80").cubin();
  REQUIRE(folder.files().size() == 1);
  CHECK(DiskCache(folder.path())
            .find(std::filesystem::path(folder.files()[0]).stem())
            .value()
            .cubin == cubin);
}

TEST_CASE("a kernel that has only moved in its file is not compiled again") {
  const TemporaryFolder folder;
  const ScopedVariable where("TILEJIT_CACHE_DIR", folder.path());
  const auto compile_at = [](int line, bool line_info) {
    const auto body = [=](View x) {
      tj::atomic_add(x, {0}, tj::load(x, {1}, {}, {}, {"a.cpp", line}));
    };
    return tj::Kernel("moved", body, {.line_info = line_info}).compile("sm_80", counting({2}));
  };
  CHECK(compile_at(1, false).cuda() != compile_at(22, false).cuda());
  CHECK(compile_at(1, false).cubin() == compile_at(22, false).cubin());
  CHECK(folder.files().size() == 1);
  CHECK(compile_at(1, true).ptx() != compile_at(22, true).ptx());
}

TEST_CASE("any damage is a miss") {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path());
  cache.store("key", sample);
  REQUIRE(holds_sample(cache, "key"));
  const std::string path = folder.files()[0], whole = read_file(path);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 1;
    for (const std::string& damaged : {whole.substr(0, i), flipped}) {
      write_file(path, damaged);
      REQUIRE(!cache.find("key"));
    }
  }
  write_file(folder / "other.tilejit", whole);
  CHECK(!cache.find("other"));
}

TEST_CASE("a folder that cannot be written is no failure") {
  const TemporaryFolder folder;
  write_file(folder / "file", "");
  const DiskCache cache(folder / "file/below");
  cache.store("key", sample);
  CHECK(!cache.find("key"));
}

TEST_CASE("the least recently used entries go first, and other files stay") {
  const TemporaryFolder folder;
  write_file(folder / "notes.txt", std::string(1000, 'x'));
  const DiskCache cache(folder.path(), 250);
  for (const char* key : {"a", "b", "c"}) {
    cache.store(key, sample);
    std::this_thread::sleep_for(std::chrono::milliseconds(15));
    CHECK(holds_sample(cache, "a"));
  }
  CHECK(!cache.find("b"));
  CHECK(folder.files().size() == 3);
}

/// How a process that stores `sample` ends, if its files may hold only 20 bytes.
int store_with_little_room(const DiskCache& cache, void (*when_full)(int)) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit room = {20, 20};
    std::signal(SIGXFSZ, when_full);
    setrlimit(RLIMIT_FSIZE, &room);
    cache.store("key", sample);
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST_CASE("a full disk is no failure, and leaves nothing behind") {
  const TemporaryFolder folder;
  CHECK(store_with_little_room(DiskCache(folder.path()), SIG_IGN) == 0);
  CHECK(folder.files().empty());
}

TEST_CASE("a writer that dies part way spoils nothing, and its draft is pruned in time") {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path());
  cache.store("key", sample);
  CHECK(store_with_little_room(cache, [](int) { _exit(9); }) != 0);
  CHECK(holds_sample(cache, "key"));
  CHECK(folder.files().size() == 2);
  std::this_thread::sleep_for(std::chrono::milliseconds(15));
  DiskCache(folder.path(), 110).store("key", sample);
  CHECK(folder.files().size() == 1);
}

TEST_CASE("child: a compile" * doctest::skip()) {
  const tj::Kernel kernel("contended", [](View x) { tj::store(x, {0}, 1); });
  fmt::print("cubin {}\n", tj::runtime::digest(kernel.compile("sm_80", counting({1})).cubin()));
}

TEST_CASE("eight processes compile one cold key, and one damaged key, alike") {
  const TemporaryFolder folder;
  const ScopedVariable where("TILEJIT_CACHE_DIR", folder.path());
  for (int round = 0; round < 2; ++round) {
    const Outcome all =
        run_shell(fmt::format("(for i in 1 2 3 4 5 6 7 8; do /proc/{}/exe --no-skip "
                              "'--test-case=child: a compile' & done; wait)"
                              " | grep -o 'cubin .*' | uniq -c",
                              getpid()));
    CHECK_CONTAINS(all.output, " 8 cubin ");
    REQUIRE(folder.files().size() == 1);
    std::filesystem::resize_file(folder.files()[0], 500);
  }
}

TEST_CASE("writers of one key never spoil it for readers") {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path());
  std::vector<int> misses(8);
  std::vector<std::thread> threads;
  threads.reserve(misses.size());
  for (int& count : misses)
    threads.emplace_back([&] {
      for (int i = 0; i < 20; ++i) {
        cache.store("key", sample);
        count += !holds_sample(cache, "key");
      }
    });
  for (std::thread& thread : threads) thread.join();
  CHECK(misses == std::vector<int>(8));
}

} // namespace
