// mbarriers, cp.async and TMA.
#include "host/simulator.h"
#include "ir/evaluate.h"

#include <cstring>

namespace simulated {

using tilejit::runtime::TensorMapFields;

namespace {

void add_chunk(char* sums, const char* terms, CUtensorMapDataType type) {
  using namespace tilejit;
  expect(type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16 || type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 ||
             type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
         "TMA adds floats");
  const DType dtype = type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16    ? f16
                      : type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 ? bf16
                                                                 : f32;
  const int size = size_of(dtype);
  for (int byte = 0; byte < 16; byte += size) {
    const auto wide = [&](const char* from) {
      ir::Bits bits = 0;
      std::memcpy(&bits, from + byte, size);
      return ir::convert(bits, dtype, f32);
    };
    const ir::Bits sum =
        ir::convert(ir::evaluate(ir::Opcode::add, f32, {wide(sums), wide(terms)}), f32, dtype);
    std::memcpy(sums + byte, &sum, size);
  }
}

} // namespace

void Simulator::fence_async() {
  needs(90, "fence.proxy.async");
  thread().observer.fence();
}

void Simulator::barrier_init(unsigned barrier, unsigned count) {
  needs(80, "mbarrier");
  if (count == 0 || count >= 1 << 20) stop("an mbarrier cannot count {} arrivals", count);
  touch(block(), barrier, 8, Access::barrier_init, thread(), thread().observer.now);
  block().barriers[barrier] = {count, count};
}

Simulator::Barrier& Simulator::barrier_at(Block& in, unsigned address, Access access) {
  if (in.ended_threads == setup_.threads) stop("an mbarrier is used after its block has ended");
  shared(in, address, 8, 8);
  const Observer& by = thread().observer;
  if (std::string fault =
          in.shadow.use_barrier(address - shared_start, {access, by.now.agent, by.now}, by);
      !fault.empty())
    fibers_.stop(std::move(fault));
  return in.barriers.at(address);
}

void Simulator::settle(Barrier& barrier) {
  if (barrier.pending > 0 || barrier.bytes != 0) return;
  barrier.pending = barrier.count;
  ++barrier.phases;
  barrier.known = barrier.handover.total();
}

void Simulator::count_arrival(Barrier& barrier, unsigned address) {
  if (barrier.pending == 0)
    stop("too many arrivals at the mbarrier at shared + {}, which waits for {} bytes",
         address - shared_start, barrier.bytes);
  --barrier.pending;
  settle(barrier);
}

void Simulator::barrier_expect(unsigned barrier, unsigned bytes) {
  needs(90, "expect_tx");
  if ((barrier_at(barrier).bytes += bytes) >= 1 << 20) stop("an mbarrier expects too many bytes");
}

void Simulator::barrier_arrive(unsigned barrier) {
  barrier_arrive_in(fibers_.current() / setup_.threads, barrier);
}

void Simulator::barrier_arrive_in(unsigned block, unsigned barrier) {
  Barrier& state = barrier_at(blocks_.at(block), barrier, Access::read);
  state.handover.release(thread().observer);
  count_arrival(state, barrier);
}

bool Simulator::barrier_test(unsigned barrier, unsigned parity) {
  Barrier& state = barrier_at(barrier);
  if (state.phases % 2 == parity) return false;
  state.loads.finished = state.phases;
  learn(thread(), state.known);
  return true;
}

void Simulator::barrier_wait(unsigned barrier, unsigned parity) {
  const Barrier& state = barrier_at(barrier);
  fibers_.wait_until([&] { return state.phases % 2 != parity; }, "the mbarrier at shared + {}",
                     barrier - shared_start);
  barrier_test(barrier, parity);
}

void Simulator::copy_async(unsigned to, const void* from, int bytes, int valid) {
  needs(80, "cp.async");
  if (bytes < 4 || valid < 0 || valid > bytes) stop("a cp.async of {} in {} bytes", valid, bytes);
  if (reinterpret_cast<std::uintptr_t>(from) % (valid ? bytes : 1)) stop("a misaligned cp.async");
  if (valid) global(from, 1);
  if (valid) global(static_cast<const char*>(from) + valid - 1, 1);
  Queue& copies = thread().copies;
  char* destination =
      touch(block(), to, bytes, Access::cp_async, thread(), stamp_in(copies, copies.committed + 1));
  std::memset(destination, 0, bytes);
  if (valid) std::memcpy(destination, from, valid);
}

void Simulator::arrive_after_copies(unsigned barrier, bool noinc) {
  Barrier& state = barrier_at(barrier);
  Queue& copies = thread().copies;
  state.handover.add(stamp_in(copies, ++copies.committed));
  if (noinc) count_arrival(state, barrier);
}

void Simulator::commit_copies() { thread().copy_groups.push_back(++thread().copies.committed); }

void Simulator::wait_for_copies(int pending) {
  Thread& own = thread();
  for (; tilejit::count_of(own.copy_groups) > pending;
       own.copy_groups.erase(own.copy_groups.begin()))
    learn(own, finish(own.copies, own.copy_groups.front()));
}

std::vector<Simulator::Chunk> Simulator::chunks_of(const TensorMapFields& map, const int* start,
                                                   unsigned address) {
  needs(90, "TMA");
  const long size = map.element_bytes, row_bytes = map.box[0] * size,
             extent = static_cast<long>(map.extents[0]) * size;
  if (address % 128 || start[0] * size % 16) stop("a misaligned TMA box");
  const unsigned swizzle = map.swizzle ? map.swizzle / 16 : 1;
  long rows = 1;
  for (int axis = 1; axis < map.rank; ++axis) rows *= map.box[axis];

  std::vector<Chunk> chunks;
  for (long row = 0; row < rows; ++row) {
    long offset = 0, rest = row;
    bool inside = true;
    for (int axis = 1; axis < map.rank; rest /= map.box[axis++]) {
      const long coordinate = start[axis] + rest % map.box[axis];
      inside &= coordinate >= 0 && coordinate < static_cast<long>(map.extents[axis]);
      if (inside) offset += coordinate * static_cast<long>(map.byte_strides[axis]);
    }
    for (long byte = start[0] * size; byte < start[0] * size + row_bytes; byte += 16) {
      const int valid = inside && byte >= 0 ? std::clamp<long>(extent - byte, 0, 16) : 0;
      char* place = valid ? static_cast<char*>(map.base) + offset + byte : nullptr;
      if (valid) global(place, 1), global(place + valid - 1, 1);
      chunks.push_back({address ^ address / 128 % swizzle * 16, place, valid});
      address += 16;
    }
  }
  return chunks;
}

void Simulator::tma_load(unsigned to, const void* map, unsigned barrier, const int* start) {
  tma_load(block(), to, map, barrier, start);
}

void Simulator::tma_multicast(unsigned to, const void* map, unsigned barrier, const int* start) {
  if (setup_.sm >= 110 || setup_.cluster != 2) stop("this GPU or cluster cannot multicast to two");
  for (Block& in : blocks_) tma_load(in, to, map, barrier, start);
}

void Simulator::tma_load(Block& in, unsigned to, const void* map, unsigned barrier,
                         const int* start) {
  Barrier& state = barrier_at(in, barrier, Access::tma_load);
  const Stamp stamp = stamp_in(state.loads, state.loads.committed = state.phases + 1);
  const auto& fields = *static_cast<const TensorMapFields*>(map);
  const std::vector<Chunk> chunks = chunks_of(fields, start, to);
  if (llvm::none_of(chunks, [](const Chunk& chunk) { return chunk.valid; })) global(fields.base, 1);
  for (const Chunk& chunk : chunks) {
    char* destination = touch(in, chunk.address, 16, Access::tma_load, thread(), stamp);
    std::memset(destination, 0, 16);
    if (chunk.valid) std::memcpy(destination, chunk.global, chunk.valid);
    if (fields.type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32) {
      auto* bytes = reinterpret_cast<std::byte*>(destination);
      tilejit::ir::convert_run(bytes, tilejit::tf32, bytes, tilejit::f32, 4, 4);
    }
    state.bytes -= 16;
  }
  state.handover.add(stamp);
  settle(state);
}

void Simulator::tma_store(const void* map, unsigned from, const int* start, bool adds) {
  const auto& fields = *static_cast<const TensorMapFields*>(map);
  if (fields.extents[0] * fields.element_bytes % 16) stop("a TMA store clips in units of 16 bytes");
  if (std::any_of(start, start + fields.rank, [](int coordinate) { return coordinate < 0; }))
    stop("a TMA store at a negative coordinate");
  Thread& own = thread();
  const Stamp stamp = stamp_in(own.stores, ++own.stores.committed);
  std::vector<std::pair<char*, const char*>> moves;
  for (const Chunk& chunk : chunks_of(fields, start, from)) {
    const char* source = touch(block(), chunk.address, 16, Access::tma_store, own, stamp);
    if (chunk.valid) moves.emplace_back(chunk.global, source);
  }
  own.store_writes.emplace_back([moves = std::move(moves), adds, type = fields.type] {
    for (const auto& [destination, source] : moves)
      if (adds)
        add_chunk(destination, source, type);
      else
        std::memcpy(destination, source, 16);
  });
}

void Simulator::tma_store_wait(int pending) {
  Thread& own = thread();
  for (; tilejit::count_of(own.store_writes) > pending;
       own.store_writes.erase(own.store_writes.begin())) {
    own.store_writes.front()();
    learn(own, finish(own.stores, own.stores.finished + 1));
  }
}

} // namespace simulated
