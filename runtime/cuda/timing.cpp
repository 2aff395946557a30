// Times replays of a graph, so that the host's launch cost stays out of the figure.
#include "cuda/gpu.h"

#include <llvm/ADT/ScopeExit.h>

namespace tilejit::runtime {
namespace {

CUgraphExec record(const Driver& driver, const Stream& stream,
                   const std::function<void(const Stream&)>& enqueue) {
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
