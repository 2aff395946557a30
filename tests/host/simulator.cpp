// Threads, barriers and ordinary memory.
#include "host/simulator.h"

#include <cfenv>
#include <cstring>

namespace simulated {

namespace tj = tilejit;

void Simulator::run(const std::function<void()>& kernel) {
  const int count = setup_.threads * setup_.cluster;
  for (first_block_ = 0; first_block_ < setup_.blocks; first_block_ += setup_.cluster) {
    threads_.clear();
    threads_.reserve(count);
    const Knowledge nothing;
    for (agents_ = 0; agents_ < count; ++agents_) threads_.push_back({{{agents_}, 0, nothing}});
    warps_.assign(count / 32, {});
    blocks_.assign(setup_.cluster,
                   {std::vector<char>(setup_.shared_bytes, -1), Shadow(setup_.shared_bytes)});
    cluster_ = {};
    int running = count;
    fibers_.run(count, setup_.order, [&] {
      kernel();
      if (!thread().store_writes.empty() || !thread().sums.empty())
        stop("thread {} ended with a TMA store or a wgmma still in flight", thread_index());
      ++block().ended_threads;
      if (--running == 0) check_finished();
    });
  }
}

void Simulator::check_finished() {
  for (const Block& ended : blocks_)
    for (const auto& [address, barrier] : ended.barriers)
      if (barrier.loads.finished < barrier.loads.committed)
        stop("the block ended with a TMA load still in flight, on the mbarrier at shared + {}",
             address - shared_start);
}

void Simulator::fail_assertion(const char* message, const char* file, unsigned line) {
  stop("{}:{}: {}", file, line, message);
}

void Simulator::needs(int sm, const char* instruction) {
  if (setup_.sm < sm) stop("sm_{} has no {}", setup_.sm, instruction);
}

void Simulator::learn(Thread& learner, const Knowledge& news) {
  Knowledge& known = learner.observer.known;
  if (known != last_lesson_.before || news != last_lesson_.news) {
    Handover both;
    both.add(known);
    both.add(news);
    last_lesson_ = {known, news, both.total()};
  }
  known = last_lesson_.after;
}

Stamp Simulator::stamp_in(Queue& queue, unsigned group) {
  if (queue.agent < 0) queue.agent = agents_++;
  return {queue.agent, group};
}

Knowledge Simulator::finish(Queue& queue, unsigned group) {
  Handover news;
  news.add(stamp_in(queue, queue.finished = group));
  return news.total();
}

void Simulator::arrive(Meeting& meeting, int count, bool releases) {
  if (releases) meeting.handover.release(thread().observer);
  if (++meeting.arrived < count) return;
  meeting.arrived = 0;
  ++meeting.generation;
  meeting.known = meeting.handover.total();
}

void Simulator::arrive_threads(int id, int count) {
  if (id < 0 || id > 15 || count % 32) stop("there is no barrier {} of {} threads", id, count);
  arrive(block().meetings[id], count ? count : setup_.threads);
}

void Simulator::sync_threads(int id, int count) {
  const Meeting& meeting = block().meetings[id & 15];
  const int generation = meeting.generation;
  arrive_threads(id, count);
  fibers_.wait_until([&] { return meeting.generation != generation; }, "barrier {}", id);
  thread().observer.known = meeting.known;
}

void Simulator::join_warp(const char* instruction, void* operands,
                          tj::function_ref<void(const Lanes<void>&)> act) {
  Warp& own = warp();
  if (own.arrived && std::strcmp(own.instruction, instruction) != 0)
    stop("the lanes of a warp are at both {} and {}", own.instruction, instruction);
  own.instruction = instruction;
  own.operands[fibers_.current() % 32] = operands;
  const int generation = own.generation;
  if (++own.arrived < 32)
    return fibers_.wait_until([&] { return own.generation != generation; }, "their warp");
  act(own.operands);
  own.arrived = 0;
  ++own.generation;
}

void Simulator::sync_warp() {
  join_warp("__syncwarp", nullptr, [&](const Lanes<void>&) {
    Handover handover;
    for (int lane = 0; lane < 32; ++lane) handover.release(thread_in(lane).observer);
    const Knowledge known = handover.total();
    for (int lane = 0; lane < 32; ++lane) thread_in(lane).observer.known = known;
  });
}

unsigned Simulator::shuffle(unsigned word, int lane) {
  struct Shuffle {
    unsigned word;
    int from;
    unsigned* result;
  };
  unsigned result = 0;
  as_warp("a shuffle", Shuffle{word, lane & 31, &result}, [](const Lanes<Shuffle>& lanes) {
    for (const Shuffle* own : lanes) *own->result = lanes[own->from]->word;
  });
  return result;
}

void Simulator::cluster_arrive(bool releases) {
  needs(90, "clusters");
  ++thread().cluster_arrivals;
  arrive(cluster_, tj::count_of(threads_), releases);
}

void Simulator::cluster_wait() {
  const int needed = thread().cluster_arrivals;
  fibers_.wait_until([&] { return cluster_.generation >= needed; }, "the cluster");
  learn(thread(), cluster_.known);
}

// A block can only share out the registers that it was launched with.
void Simulator::set_registers(int count, bool claims) {
  needs(90, "setmaxnreg");
  if (!setup_.registers) stop("setmaxnreg needs launch bounds that give the blocks an SM");
  const int more = count - setup_.registers;
  if (count % 8 || count < 24 || count > 256 || (claims ? more < 0 : more > 0))
    stop("setmaxnreg.{} cannot go from {} to {}", claims ? "inc" : "dec", setup_.registers, count);
  Block& own = block();
  Meeting& warpgroup = own.warpgroups[thread_index() / 128];
  const int generation = warpgroup.generation;
  arrive(warpgroup, 128, false);
  fibers_.wait_until([&] { return warpgroup.generation != generation; },
                     "a whole warpgroup at setmaxnreg");
  fibers_.wait_until([&] { return own.spare_registers >= more; },
                     "{} registers each, which the block does not have", count);
  own.spare_registers -= more;
}

void* Simulator::global(const void* address, int bytes) {
  const char* first = static_cast<const char*>(address);
  if (reinterpret_cast<std::uintptr_t>(first) % bytes)
    stop("a misaligned global access of {} bytes", bytes);
  if (llvm::none_of(setup_.spans,
                    [&](auto span) { return first >= span.first && first + bytes <= span.second; }))
    stop("a global access of {} bytes outside every tensor", bytes);
  return const_cast<char*>(first);
}

char* Simulator::shared(Block& in, unsigned address, int bytes, int alignment) {
  if (address % alignment)
    stop("a misaligned shared access of {} bytes at shared + {}", bytes, address - shared_start);
  if (address < shared_start || address - shared_start + bytes > in.shared.size())
    stop("a shared access out of range, at shared + {}", long{address} - shared_start);
  return &in.shared[address - shared_start];
}

char* Simulator::touch(Block& in, unsigned address, int bytes, Access access, const Thread& by,
                       Stamp stamp) {
  char* data = shared(in, address, bytes, bytes);
  const Event event{access, by.observer.now.agent, stamp};
  if (std::string fault = in.shadow.record(address - shared_start, bytes, event, by.observer);
      !fault.empty())
    fibers_.stop(std::move(fault));
  return data;
}

void Simulator::read_shared(void* to, unsigned from, int bytes) {
  const Thread& own = thread();
  std::memcpy(to, touch(block(), from, bytes, Access::read, own, own.observer.now), bytes);
}

void Simulator::write_shared(unsigned to, const void* from, int bytes) {
  const Thread& own = thread();
  std::memcpy(touch(block(), to, bytes, Access::write, own, own.observer.now), from, bytes);
}

void Simulator::count_shared(unsigned at) {
  const Thread& own = thread();
  ++*reinterpret_cast<unsigned*>(touch(block(), at, 4, Access::atomic, own, own.observer.now));
}

void Simulator::write_cluster(unsigned block, unsigned to, const void* from, int bytes) {
  if (cluster_.generation == 0) stop("a write to a block that may not have started");
  const Thread& own = thread();
  std::memcpy(touch(blocks_.at(block), to, bytes, Access::write, own, own.observer.now), from,
              bytes);
}

// Lane l holds halves 2 (l % 4) and the next of row l / 4, or of that column if transposed.
void Simulator::move_matrix(unsigned row, unsigned* words, int count, bool transposed,
                            Access access) {
  struct Move {
    unsigned row;
    unsigned* words;
  };
  const bool reads = access == Access::read;
  as_warp(reads ? "ldmatrix" : "stmatrix", Move{row, words}, [&](const Lanes<Move>& lanes) {
    Block& in = block();
    for (int i = 0; i < 8 * count; ++i) shared(in, lanes[i]->row, 16, 16);
    const int bytes = transposed ? 2 : 4;
    for (int lane = 0; lane < 32; ++lane) {
      const Thread& by = thread_in(lane);
      for (int byte = 0; byte < 4 * count; byte += bytes) {
        const int line = lane / 4, place = lane % 4 * 2 + byte / 2 % 2;
        const unsigned address = lanes[byte / 4 * 8 + (transposed ? place : line)]->row +
                                 2 * (transposed ? line : place);
        char *memory = touch(in, address, bytes, access, by, by.observer.now),
             *held = reinterpret_cast<char*>(lanes[lane]->words) + byte;
        std::memcpy(reads ? held : memory, reads ? memory : held, bytes);
      }
    }
  });
}

void Simulator::read_matrix(unsigned* words, unsigned row, int count, bool transposed) {
  move_matrix(row, words, count, transposed, Access::read);
}

void Simulator::write_matrix(unsigned row, const unsigned* words, int count, bool transposed) {
  needs(90, "stmatrix");
  move_matrix(row, const_cast<unsigned*>(words), count, transposed, Access::write);
}

float Simulator::widen_half(unsigned short bits) {
  return static_cast<float>(tj::ir::to_double(bits, tj::f16));
}

unsigned short Simulator::round_to_half(float value) {
  return static_cast<unsigned short>(tj::ir::from_double(value, tj::f16));
}

unsigned Simulator::fma_pairs(Element element, unsigned a, unsigned b, unsigned c) {
  const tj::DType dtype = element == Element::f16 ? tj::f16 : tj::bf16;
  if (dtype == tj::bf16) needs(80, "bf16 arithmetic");
  unsigned result = 0;
  for (const int shift : {0, 16}) {
    const auto half = [&](unsigned x) { return tj::ir::to_double(x >> shift & 0xffff, dtype); };
    result |= tj::ir::from_double(half(a) * half(b) + half(c), dtype) << shift;
  }
  return result;
}

void Simulator::set_rounding(int direction) {
  static constexpr int directions[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(directions[direction]);
}

} // namespace simulated
