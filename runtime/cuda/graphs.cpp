// Recording CUDA graphs, and timing their replays, which leaves the host's launch cost out.
#include "cuda/gpu.h"

#include <llvm/ADT/ScopeExit.h>

namespace tilejit::runtime {
namespace {

CUgraphExec record(const Driver& driver, const Stream& stream,
                   function_ref<void(const Stream&)> enqueue) {
  auto* const handle = static_cast<CUstream>(stream.handle());
  CUgraph graph = nullptr;
  const auto destroy = llvm::make_scope_exit([&] { driver.GraphDestroy(graph); });
  driver.check(driver.StreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_RELAXED),
               "recording a graph");
  auto abandon = llvm::make_scope_exit([&] { driver.StreamEndCapture(handle, &graph); });
  enqueue(stream);
  abandon.release();
  driver.check(driver.StreamEndCapture(handle, &graph), "recording a graph");
  CUgraphExec ready = nullptr;
  driver.check(driver.GraphInstantiateWithFlags(&ready, graph, 0), "recording a graph");
  return ready;
}

} // namespace

detail::Replay capture_graph(const Gpu& gpu, const Stream& stream,
                             function_ref<void(const Stream&)> enqueue) {
  const ContextScope scope = gpu.enter();
  // A graph that is destroyed while it runs is freed when it ends.
  const std::shared_ptr<CUgraphExec_st> graph(record(gpu.driver, stream, enqueue),
                                              gpu.driver.GraphExecDestroy);
  return [&gpu, graph, mutex = std::make_shared<std::mutex>()](void* on) {
    const ContextScope launching = gpu.enter();
    const std::lock_guard graphs_have_no_lock_of_their_own(*mutex);
    gpu.driver.check(gpu.driver.GraphLaunch(graph.get(), static_cast<CUstream>(on)),
                     "launching a graph");
  };
}

double time_graph(const Gpu& gpu, const Stream& stream,
                  const std::function<void(const Stream&)>& enqueue) {
  const Driver& driver = gpu.driver;
  const ContextScope scope = gpu.enter();
  auto* const handle = static_cast<CUstream>(stream.handle());
  stream.device().synchronize();
  enqueue(stream);
  stream.synchronize();

  CUgraphExec graph = record(driver, stream, enqueue);
  CUevent start = nullptr, stop = nullptr;
  const auto destroy = llvm::make_scope_exit([&] {
    driver.EventDestroy(start);
    driver.EventDestroy(stop);
    driver.GraphExecDestroy(graph);
  });
  const auto check = [&](CUresult result) { driver.check(result, "timing"); };
  check(driver.EventCreate(&start, 0));
  check(driver.EventCreate(&stop, 0));
  std::array<float, 7> milliseconds = {};
  for (float& elapsed : milliseconds) {
    // The untimed replay keeps the GPU busy while the timed one is submitted.
    check(driver.GraphLaunch(graph, handle));
    check(driver.EventRecord(start, handle));
    check(driver.GraphLaunch(graph, handle));
    check(driver.EventRecord(stop, handle));
    check(driver.EventSynchronize(stop));
    check(driver.EventElapsedTime(&elapsed, start, stop));
  }
  llvm::sort(milliseconds);
  return milliseconds[milliseconds.size() / 2] / 1e3;
}

} // namespace tilejit::runtime
