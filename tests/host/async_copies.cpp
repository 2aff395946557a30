// mbarriers, cp.async and TMA.
#include "host/simulator.h"

#include <cstring>

namespace simulated {

using tilejit::runtime::TensorMapFields;

const char* Simulator::read_async(unsigned address, int bytes) {
  const char* data = shared(block(), address, bytes, bytes);
  const History& byte = block().history[address - shared_start];
  if (byte.writer >= 0 && threads_[byte.writer].fences == byte.fences)
    stop("an asynchronous read of a write that was not fenced");
  return data;
}

Simulator::Barrier& Simulator::barrier_at(unsigned address) {
  const auto found = block().barriers.find(address);
  if (found == block().barriers.end()) stop("the mbarrier at {} was never initialised", address);
  return found->second;
}

void Simulator::barrier_init(unsigned barrier, unsigned count) {
  shared(block(), barrier, 8, 8);
  block().barriers[barrier] = {count, count};
}

void Simulator::settle(Barrier& barrier) {
  for (const auto& land : std::exchange(barrier.in_flight, {})) land();
  if (barrier.pending > 0 || barrier.bytes != 0) return;
  barrier.pending = barrier.count;
  barrier.phase ^= 1;
}

void Simulator::barrier_arrive(unsigned barrier, unsigned expected_bytes) {
  Barrier& state = barrier_at(barrier);
  if (state.pending == 0) settle(state);
  if (state.pending == 0) stop("too many arrivals at an mbarrier");
  state.bytes += expected_bytes;
  --state.pending;
}

void Simulator::barrier_wait(unsigned barrier, unsigned parity) {
  Barrier& state = barrier_at(barrier);
  fibers_.wait_until([&] {
    settle(state);
    return state.phase != parity;
  });
}

void Simulator::copy_async(unsigned to, const void* from, int bytes, int valid) {
  char* destination = shared(block(), to, bytes, bytes);
  if (reinterpret_cast<std::uintptr_t>(from) % (valid ? bytes : 1)) stop("a misaligned cp.async");
  if (valid) global(from, 1);
  if (valid) global(static_cast<const char*>(from) + valid - 1, 1);
  std::memset(destination, -1, bytes);
  thread().copies.emplace_back([=] {
    std::memset(destination, 0, bytes);
    if (valid) std::memcpy(destination, from, valid);
  });
}

void Simulator::arrive_after_copies(unsigned barrier) {
  barrier_arrive(barrier, 0);
  llvm::append_range(barrier_at(barrier).in_flight, std::exchange(thread().copies, {}));
}

/// Gives the shared address of each element, and its place in the tensor or null.
void Simulator::for_each_in_box(const TensorMapFields& map, const int* start, unsigned address,
                                tilejit::function_ref<void(unsigned, char*)> visit) {
  const unsigned row_bytes = map.box[0] * map.element_bytes;
  if (address % 128 || start[0] * map.element_bytes % 16) stop("a misaligned TMA box");
  for (unsigned i = 0; i < map.box[0] * map.box[1]; ++i) {
    char* element = static_cast<char*>(map.base);
    for (int axis = 0; axis < map.rank && element; ++axis) {
      const long coordinate = long{start[axis]} + (axis == 0   ? i % map.box[0]
                                                   : axis == 1 ? i / map.box[0]
                                                               : 0);
      const bool inside = coordinate >= 0 && coordinate < static_cast<long>(map.extents[axis]);
      element = inside ? element + coordinate * (axis ? map.byte_strides[axis] : map.element_bytes)
                       : nullptr;
    }
    const unsigned plain = address + i * map.element_bytes;
    visit(plain ^ plain / 128 % (row_bytes / 16) * 16, element);
  }
}

void Simulator::tma_load(unsigned to, const void* map, unsigned barrier, const int* start) {
  const auto& fields = *static_cast<const TensorMapFields*>(map);
  const int size = fields.element_bytes;
  std::vector<std::pair<char*, const char*>> moves;
  for_each_in_box(fields, start, to, [&](unsigned address, char* element) {
    moves.emplace_back(shared(block(), address, size, size), element);
    std::memset(moves.back().first, -1, size);
  });
  Barrier& state = barrier_at(barrier);
  state.in_flight.emplace_back([&state, size, moves = std::move(moves)] {
    static constexpr char zeros[8] = {};
    for (const auto& [destination, source] : moves)
      std::memcpy(destination, source ? source : zeros, size);
    state.bytes -= static_cast<long>(moves.size()) * size;
  });
}

void Simulator::tma_store(const void* map, unsigned from, const int* start) {
  const auto fields = *static_cast<const TensorMapFields*>(map);
  const std::vector<int> corner(start, start + fields.rank);
  if (fields.extents[0] * fields.element_bytes % 16) stop("a TMA store clips in units of 16 bytes");
  if (llvm::any_of(corner, [](int coordinate) { return coordinate < 0; }))
    stop("a TMA store at a negative coordinate");
  thread().stores.emplace_back([this, fields, corner, from] {
    for_each_in_box(fields, corner.data(), from, [&](unsigned address, char* element) {
      if (element)
        std::memcpy(element, read_async(address, fields.element_bytes), fields.element_bytes);
    });
  });
}

void Simulator::tma_store_wait(int pending) {
  for (auto& stores = thread().stores; tilejit::count_of(stores) > pending; stores.pop_front())
    stores.front()();
}

} // namespace simulated
