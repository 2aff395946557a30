// Moving elements between registers, threads and memory.

template <class T> DEV u64 bits_of(T x) {
  if constexpr (sizeof(T) == 8) return bitcast<u64>(x);
  if constexpr (sizeof(T) == 4) return bitcast<u32>(x);
  if constexpr (sizeof(T) == 2) return bitcast<u16>(x);
  if constexpr (sizeof(T) == 1) return bitcast<u8>(x);
}

template <class T> DEV T from_bits(u64 bits) {
  if constexpr (is_same<T, bool>)
    return u8(bits) != 0;
  else if constexpr (sizeof(T) == 8)
    return bitcast<T>(bits);
  else if constexpr (sizeof(T) == 4)
    return bitcast<T>(u32(bits));
  else if constexpr (sizeof(T) == 2)
    return bitcast<T>(u16(bits));
  else
    return bitcast<T>(u8(bits));
}

// N elements as the 32-bit words that instructions take.
template <int N, class T> struct Words {
  static constexpr int bytes = N * sizeof(T), count = (bytes + 3) / 4;
  u32 w[count] = {};
  MEMBER void put(int e, T x) {
    w[e * sizeof(T) / 4] |= u32(bits_of(x)) << (e * sizeof(T) % 4 * 8);
    if constexpr (sizeof(T) == 8) w[2 * e + 1] = u32(bits_of(x) >> 32);
  }
  MEMBER T get(int e) const {
    if constexpr (sizeof(T) == 8)
      return from_bits<T>(w[2 * e] | u64(w[2 * e + 1]) << 32);
    else
      return from_bits<T>(w[e * sizeof(T) / 4] >> (e * sizeof(T) % 4 * 8));
  }
  MEMBER void unpack(T* to) const { UNROLL for (int e = 0; e < N; ++e) to[e] = get(e); }
};

template <int N, class T> DEV Words<N, T> pack(const T* from) {
  Words<N, T> words;
  UNROLL for (int e = 0; e < N; ++e) words.put(e, from[e]);
  return words;
}

// Ops on pairs hold no loops: NVRTC's time grows with the square of their number.
template <class T> DEV void split_pair(T* to, u32 word) {
  to[0] = {u16(word)};
  to[1] = {u16(word >> 16)};
}

template <class T> DEV void half_fma(T* to, const T (&a)[2], const T (&b)[2], const T (&c)[2]) {
  const auto joined = [](const T* x) { return x[0].bits | u32(x[1].bits) << 16; };
  split_pair(to, fma_pairs<T>(joined(a), joined(b), joined(c)));
}

template <class T> DEV void half_from_bits(T* to, const i32 (&x)[2], const i32 (&mask)[2]) {
  constexpr u32 exponents = is_same<T, f16> ? 0x64006400 : 0x43004300;
  split_pair(to, mask_and_set(__byte_perm(x[0], x[1], 0x5410), mask[0] * 0x10001, exponents));
}

template <int N, class T> DEV void half_from_fp8(f16* to, const T (&x)[N]) {
  Words<4, f16> halves;
  widen_fp8<T>(halves.w, pack<N>(x).w[0]);
  UNROLL for (int e = 0; e < N; ++e) to[e] = halves.get(e);
}

// The coordinate of a tile's first element. A wild index stays outside without overflowing.
template <class Index> DEV i64 origin(Index index, i64 step) {
  if constexpr (sizeof(Index) == 8)
    index = max(min(index, (1ll << 61) / step), -(1ll << 61) / step);
  return index * step;
}

// A distance from a tile's first element, as far as it matters to the tile.
DEV int local(i64 distance) { return int(max(min(distance, 1ll << 30), -(1ll << 30))); }

// The same for the end of an axis, where the tile cannot straddle its start.
template <class Extent> DEV int remaining(i64 origin, Extent extent) {
  if constexpr (sizeof(Extent) == 8) return u64(origin) < u64(extent) ? local(extent - origin) : 0;
  return u64(origin) < u32(extent) ? int(u32(extent) - u32(origin)) : 0;
}

template <int Bytes, bool ReadOnly, int Evict = 0>
DEV void read(u32* w, const void* from, bool on) {
  if constexpr (ReadOnly)
    read_constant<Bytes, Evict>(w, from, on);
  else
    read_global<Bytes, Evict>(w, from, on);
}

template <int N, bool ReadOnly, int Evict = 0, class T>
DEV void load(T* to, const T* from, bool inside, T padding) {
  Words<N, T> words;
  UNROLL for (int e = 0; e < N; ++e) words.put(e, padding);
  read<N * sizeof(T), ReadOnly, Evict>(words.w, from, inside);
  words.unpack(to);
}

template <int N, int Evict = 0, class T> DEV void store(T* to, const T* from, bool inside) {
  write_global<N * sizeof(T), Evict>(to, pack<N>(from).w, inside);
}

template <int N, class Test> DEV bool all_of(Test test, int first) {
  bool all = true;
  UNROLL for (int e = 0; e < N; ++e) all &= test(first + e);
  return all;
}

// For vectors that an edge or a mask can cut: those go an element at a time.
template <int N, bool ReadOnly, int Evict = 0, class T, class Test>
DEV void load_ragged(T* to, const T* from, Test inside, int first, T padding) {
  const bool whole = all_of<N>(inside, first);
  UNROLL for (int e = 0; e < N; ++e) to[e] = padding;
  Words<N, T> words = pack<N>(to);
  if (!whole) {
    UNROLL for (int e = 0; e < N; ++e)
        load<1, ReadOnly>(to + e, from + e, inside(first + e), padding);
    words = pack<N>(to);
  }
  read<N * sizeof(T), ReadOnly, Evict>(words.w, from, whole);
  words.unpack(to);
}

// A vector at any address is cut from the two aligned ones that it lies across, unless those reach
// past the tensor's end.
DEV bool can_shift(const void* from, bool starts_inside, const void* end) {
  return starts_inside && (const char*)from + 32 <= (const char*)end;
}

template <bool ReadOnly>
DEV void fetch_shifted(u32* w, const void* from, bool starts_inside, const void* end) {
  const bool on = can_shift(from, starts_inside, end);
  const u32 shift = u64(from) % 16;
  UNROLL for (int i = 0; i < 8; ++i) w[i] = 0;
  read<16, ReadOnly>(w, (const char*)from - shift, on);
  read<16, ReadOnly>(w + 4, (const char*)from - shift + 16, on && shift);
}

template <int N, bool ReadOnly, class T, class Test>
DEV void cut_shifted(T* to, u32* w, const T* from, Test inside, int first, const void* end,
                     T padding) {
  const u32 shift = u64(from) % 16;
  Words<N, T> words;
  UNROLL for (int i = 0; i < 6; ++i) w[i] = shift & 8 ? w[i + 2] : w[i];
  UNROLL for (int i = 0; i < 5; ++i) w[i] = shift & 4 ? w[i + 1] : w[i];
  UNROLL for (int i = 0; i < 4; ++i) words.w[i] = __funnelshift_r(w[i], w[i + 1], shift * 8);
  const bool was_fetched = can_shift(from, inside(first), end);
  if (!was_fetched || !all_of<N>(inside, first)) {
    UNROLL for (int e = 0; e < N; ++e)
        load<1, ReadOnly>(to + e, from + e, inside(first + e) && !was_fetched,
                          inside(first + e) ? words.get(e) : padding);
    words = pack<N>(to);
  }
  words.unpack(to);
}

template <int N, int Evict = 0, class T, class Test>
DEV void store_ragged(T* to, const T* from, Test inside, int first) {
  const bool whole = all_of<N>(inside, first);
  store<N, Evict>(to, from, whole);
  if (!whole) {
    UNROLL for (int e = 0; e < N; ++e) store<1>(to + e, from + e, inside(first + e));
  }
}

// Any atomic that the hardware lacks. Returns the old value.
template <bool System, class T, class Update> DEV T atomic_update(T* at, Update update) {
  for (u64 guess = read_atomically<sizeof(T), System>(at);;) {
    const u64 old =
        compare_and_swap<sizeof(T), System>(at, guess, bits_of(update(from_bits<T>(guess))));
    if (old == guess) return from_bits<T>(old);
    guess = old;
  }
}

// clang-format off
#define LOAD_SHARED(name, instruction) \
  template <int N, class T> DEV void name(T* to, u32 from) { \
    Words<N, T> words; \
    instruction<N * sizeof(T)>(words.w, from); \
    words.unpack(to); \
  }

LOAD_SHARED(load_shared, read_shared)

LOAD_SHARED(load_matrix, read_matrix)

LOAD_SHARED(load_transposed, read_transposed)

#define STORE_SHARED(name, instruction) \
  template <int N, class T> DEV void name(u32 to, const T* from) { instruction<N * sizeof(T)>(to, pack<N>(from).w); }

STORE_SHARED(store_shared, write_shared)

STORE_SHARED(store_matrix, write_matrix)

STORE_SHARED(store_transposed, write_transposed)

// clang-format on
// A block copies `count` elements, of at most `Bytes`, from aligned global memory to shared memory.
template <int Bytes, int Threads, bool ReadOnly, class T>
DEV void load_run(u32 to, const T* from, int count, int tid) {
  constexpr int each = 16 / sizeof(T), turns = (Bytes / 16 + Threads - 1) / Threads;
  const int vectors = count / each, last = vectors * each + tid;
  u32 words[turns][4] = {};
  UNROLL for (int i = 0; i < turns; ++i)
      read<16, ReadOnly>(words[i], from + (i * Threads + tid) * each, i * Threads + tid < vectors);
  if (T x; last < count) {
    load<1, ReadOnly>(&x, from + last, true, T());
    store_shared<1>(to + last * sizeof(T), &x);
  }
  UNROLL for (int i = 0; i < turns; ++i) if (i * Threads + tid < vectors)
      write_shared<16>(to + (i * Threads + tid) * 16, words[i]);
}

template <int Bytes, int Threads, class T> DEV void store_run(T* to, u32 from, int count, int tid) {
  constexpr int each = 16 / sizeof(T);
  const int vectors = count / each, last = vectors * each + tid;
  UNROLL for (int first = 0; first < Bytes / 16; first += Threads) {
    if (first + tid >= vectors) continue;
    u32 words[4];
    read_shared<16>(words, from + (first + tid) * 16);
    write_global<16>(to + (first + tid) * each, words, true);
  }
  if (T x; last < count) {
    load_shared<1>(&x, from + last * sizeof(T));
    store<1>(to + last, &x, true);
  }
}

template <class T> DEV T shuffle_xor(T x, int lanes) {
  Words<1, T> words = pack<1>(&x);
  UNROLL for (u32& word : words.w) word = __shfl_xor_sync(~0u, word, lanes);
  return words.get(0);
}

template <class T> DEV T shuffle(T x, int lane) {
  Words<1, T> words = pack<1>(&x);
  UNROLL for (u32& word : words.w) word = __shfl_sync(~0u, word, lane & 31);
  return words.get(0);
}

template <class T> DEV T keep_one(T own, T other, bool larger) {
  if constexpr (sizeof(T) == 8) return (other < own) != larger ? other : own;
  return larger ? max(own, other) : min(own, other);
}

// Transposes each 2 x 2 of two lanes, `Lane` apart, and two registers, `Apart` apart.
template <int N, int Apart, int Lane, class T> DEV void swap_with_lane(T* x) {
  constexpr int run = Apart * sizeof(T) < 4 ? Apart : (sizeof(T) + 3) / sizeof(T);
  const bool is_upper = threadIdx.x & Lane;
  UNROLL for (int r = 0; r < N; r += run) {
    if (r & Apart) continue;
    Words<run, T> low = pack<run>(x + r), high = pack<run>(x + r + Apart);
    UNROLL for (int i = 0; i < low.count; ++i) {
      const u32 got = __shfl_xor_sync(~0u, is_upper ? low.w[i] : high.w[i], Lane);
      low.w[i] = is_upper ? got : low.w[i];
      high.w[i] = is_upper ? high.w[i] : got;
    }
    low.unpack(x + r);
    high.unpack(x + r + Apart);
  }
}

// Gives each thread the registers of thread `tid ^ other`, through `buffer`.
template <int N, int AtOnce, int Threads, int Barrier, class T>
DEV void exchange(T* to, const T* from, int tid, int other, u32 buffer) {
  constexpr int chunk = N < AtOnce ? N : AtOnce;
#pragma unroll(N <= 64 ? N : 1)
  for (int first = 0; first < N; first += chunk) {
    UNROLL for (int r = 0; r < chunk; ++r)
        store_shared<1>(buffer + (r * Threads + tid) * sizeof(T), from + first + r);
    sync_threads<Threads, Barrier>();
    UNROLL for (int r = 0; r < chunk; ++r)
        load_shared<1>(to + first + r, buffer + (r * Threads + (tid ^ other)) * sizeof(T));
    sync_threads<Threads, Barrier>();
  }
}

// One side's place in a ring. A stage's "full" barrier flips when it has been filled, and its
// "empty" barrier, 8 bytes on, when every consumer has released it.
template <u32 Stages, u32 StageBytes> struct Ring {
  u32 buffers, barriers;
  u32 next = 0, phase = 0, is_full = 0;
  MEMBER u32 buffer(u32 stage) const { return buffers + stage * StageBytes; }
  MEMBER u32 full(u32 stage) const { return barriers + 16 * stage; }
  MEMBER u32 end() const { return full(Stages); }
  // By all lanes of one warp.
  MEMBER void init(u32 fillers, u32 releasers) const {
    LOOP for (u32 stage = threadIdx.x % 32; stage < Stages; stage += 32) {
      barrier_init(full(stage), fillers);
      barrier_init(full(stage) + 8, releasers);
    }
  }
  MEMBER u32 advance() {
    const u32 stage = next;
    if (++next == Stages) next = 0, phase ^= 1;
    return stage;
  }
  MEMBER u32 reserve() {
    barrier_wait<500>(full(next) + 8, phase ^ 1);
    return advance();
  }
  // Asked early, the answer has come by the time that `acquire` needs it.
  MEMBER void poll() { is_full = barrier_test(full(next), phase); }
  MEMBER u32 acquire() {
    if (!is_full) barrier_wait(full(next), phase);
    is_full = 0;
    return advance();
  }
  MEMBER void release(u32 stage, bool arrives) const {
    __syncwarp();
    if (arrives) barrier_arrive(full(stage) + 8);
  }
};

// A ring that two warpgroups use in turn. Each leaves the other its place, after the barriers.
template <class Ring> DEV void hand_over(const Ring& ring) {
  const u32 place = 2 * ring.next + ring.phase;
  if (threadIdx.x % 128 == 0) write_shared<4>(ring.end() + 4 - threadIdx.x / 128 * 4, &place);
}

template <class Ring> DEV void take_over(Ring& ring) {
  u32 place;
  read_shared<4>(&place, ring.end() + threadIdx.x / 128 * 4);
  // The shuffle tells the assembler that the lanes agree.
  place = __shfl_sync(~0u, place, 0);
  ring.next = place / 2, ring.phase = place % 2;
}

// A ring that either block of a cluster of two may fill for both.
template <u32 Stages, u32 StageBytes> struct PairedRing : Ring<Stages, StageBytes> {
  // One lane arrives in each block.
  MEMBER void release_in_both(u32 stage, bool arrives) const {
    __syncwarp();
    if (arrives) barrier_arrive_in(threadIdx.x % 2, this->full(stage) + 8);
  }
  MEMBER void drain() { LOOP for (u32 stage = 0; stage < Stages; ++stage) this->reserve(); }
};

// How wgmma finds an operand in shared memory. Adding n moves its start by 16 n bytes.
DEV u64 descriptor(u32 address, u32 panel_bytes, u32 row_bytes) {
  const u64 swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
  return (address & 0x3ffff) >> 4 | panel_bytes >> 4 << 16 | u64(8 * row_bytes >> 4) << 32 |
         swizzle << 62;
}
