// Shares the jobs among processes, and watches them. They are not threads because a kernel that
// faults or hangs takes its whole process with it.
#include "fuzz/generators/products.h"
#include "host/host_device.h"
#include "notice.h"
#include "soak/soak.h"

#include <llvm/Support/CommandLine.h>

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

namespace soak {
namespace {

constexpr int most_workers = 64;
enum Status { finished, failed, replace_me, no_gpu = 77 };

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// In memory that all the processes share.
struct Board {
  struct Worker {
    std::atomic<int> job = -1;
    std::atomic<double> since = 0;
  };
  const double start = now();
  std::atomic<int> next = 0, done = 0, launches = 0, failures = 0, too_large = 0;
  std::array<Worker, most_workers> workers;

  void report(const std::string& job, const std::string& fault, const std::string& listing = "") {
    constexpr int most_listings = 3, most_lines = 40;
    if (const int before = failures++; before < most_lines)
      fmt::print("FAILED {}: {}\n{}", job, fault, before < most_listings ? listing : "");
    std::fflush(stdout);
  }
};

Status work(const Options& options, const std::vector<Job>& jobs, Board& board,
            Board::Worker& own) {
  if (options.device == "gpu" && tj::Device::cuda_count() == 0) return no_gpu;
  tj::Device device = options.device == "gpu" ? tj::Device::cuda(0)
                                              : simulated::host_device(tj::Device::cpu().arch());
  if (!options.without.empty()) device = without(device, options.without);
  const Runner runner(device, options.max_sm);
  while (!options.seconds || now() < board.start + options.seconds) {
    const int index = board.next++;
    if (index >= std::ssize(jobs)) break;
    own.since = now();
    own.job = index;
    const Job& job = jobs[index];
    std::optional<Prepared> prepared;
    try {
      const std::string wrong = runner.run(prepared.emplace(job.prepare(device)), job.launches);
      if (!wrong.empty()) board.report(job.name, wrong, *prepared->expected.listing);
      board.launches += job.launches;
      ++board.done;
    } catch (const tj::Error& error) {
      if (fuzz::is_too_large(error.what())) {
        ++board.too_large;
        continue;
      }
      board.report(job.name, error.what(), prepared ? *prepared->expected.listing : "");
      ++board.done;
      if (device.is_gpu()) _exit(replace_me);
    }
  }
  return finished;
}

pid_t start_worker(const Options& options, const std::vector<Job>& jobs, Board& board,
                   Board::Worker& own) {
  own.job = -1;
  own.since = now();
  const pid_t child = fork();
  if (child < 0) throw tj::Error("cannot start a worker");
  if (child) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    _exit(work(options, jobs, board, own));
  } catch (const tj::Error& error) {
    board.report("a worker's start", error.what());
    _exit(finished);
  }
}

int supervise(const Options& options) {
  const std::vector<Job> jobs = jobs_for(options);
  Board& board =
      *new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          Board;
  const int cores = static_cast<int>(std::thread::hardware_concurrency());
  std::vector<pid_t> children(
      std::clamp(options.workers ? options.workers : cores, 1, most_workers));
  for (auto [child, own] : llvm::zip(children, board.workers))
    child = start_worker(options, jobs, board, own);

  bool has_gpu = true;
  while (llvm::any_of(children, [](pid_t child) { return child > 0; })) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    for (auto [child, own] : llvm::zip(children, board.workers)) {
      if (!child) continue;
      const bool hangs = now() > own.since + options.patience;
      if (hangs) kill(child, SIGKILL);
      int status = 0;
      if (waitpid(child, &status, hangs ? 0 : WNOHANG) == 0) continue;
      const int code = WIFEXITED(status) ? WEXITSTATUS(status) : failed;
      has_gpu &= code != no_gpu;
      if (code == failed) {
        board.done += own.job >= 0;
        board.report(own.job < 0 ? "a worker's start" : jobs[own.job].name,
                     hangs                 ? fmt::format("no end after {} s", options.patience)
                     : WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                           : "the worker gave up");
      }
      child = code != finished && own.job >= 0 ? start_worker(options, jobs, board, own) : 0;
    }
  }
  if (!has_gpu) {
    fmt::print("There is no GPU. --device=host runs on the simulator.\n");
    const char* required = std::getenv("TILEJIT_REQUIRE_GPU");
    return required && std::string_view(required) == "1" ? failed : no_gpu;
  }
  fmt::print("{} of {} programs and {} launches in {:.0f} s: {} failed\n", board.done.load(),
             jobs.size(), board.launches.load(), now() - board.start, board.failures.load());
  if (board.too_large)
    fmt::print("{} more did not fit in this GPU's shared memory\n", board.too_large.load());
  return board.failures || !board.done ? failed : finished;
}

Options parse(int argc, char** argv) {
  namespace cl = llvm::cl;
  Options o;
  cl::OptionCategory own("Options");
  using Number = cl::opt<int, true>;
  using Text = cl::opt<std::string, true>;
  Text device("device", cl::location(o.device), cl::cat(own),
              cl::desc("gpu, or host for the simulator")),
      only("only", cl::location(o.only), cl::cat(own), cl::desc("ready, products or general")),
      text("without", cl::location(o.without), cl::cat(own),
           cl::desc("Delete this text from the generated CUDA"));
  Number programs("programs", cl::location(o.programs), cl::cat(own),
                  cl::desc("Random programs (2000)")),
      launches("launches", cl::location(o.launches), cl::cat(own),
               cl::desc("Their launches, in all (100000)")),
      seed("seed", cl::location(o.seed), cl::cat(own), cl::desc("The first program's seed (0)")),
      max_sm("max-sm", cl::location(o.max_sm), cl::cat(own),
             cl::desc("Use no instructions newer than this")),
      workers("workers", cl::location(o.workers), cl::cat(own), cl::desc("Processes (one a core)")),
      seconds("seconds", cl::location(o.seconds), cl::cat(own),
              cl::desc("Start no program after this long")),
      patience("patience", cl::location(o.patience), cl::cat(own),
               cl::desc("Seconds until a program counts as hung (60)"));
  cl::HideUnrelatedOptions(own);
  cl::ParseCommandLineOptions(
      argc, argv, "Runs kernels many times beside other work, and checks every result.\n");
  if (o.device != "gpu" && o.device != "host") throw tj::Error("--device takes gpu or host");
  if (!o.only.empty() && o.only != "ready" && o.only != "products" && o.only != "general")
    throw tj::Error("--only takes ready, products or general");
  if (std::min({o.programs, o.launches, o.seed, o.max_sm, o.workers, o.seconds}) < 0 ||
      o.patience < 1)
    throw tj::Error("counts cannot be negative, and --patience is at least 1");
  return o;
}

} // namespace
} // namespace soak

int main(int argc, char** argv) {
  try {
    const soak::Options options = soak::parse(argc, argv);
    tj::set_notices("off");
    // Thousands of kernels that are never seen again would only push others out.
    if (options.device == "gpu") setenv("TILEJIT_CACHE_DIR", "off", 0);
    return soak::supervise(options);
  } catch (const tj::Error& error) {
    fmt::print(stderr, "soak: {}\n", error.what());
    return soak::failed;
  }
}
