#include "disk_cache.h"
#include "support/testing.h"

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
