// Device helpers. Blank lines separate them, and a kernel gets only those that it names, directly
// or through others. This file comes first, then ptx.cuh and the rest.

using i8 = signed char;

using i16 = short;

using i32 = int;

using i64 = long long;

using u8 = unsigned char;

using u16 = unsigned short;

using u32 = unsigned;

using u64 = unsigned long long;

using f32 = float;

using f64 = double;

struct f16 {
  u16 bits;
};

struct bf16 {
  u16 bits;
};

struct tf32 {
  u32 bits;
};

struct f8e4m3 {
  u8 bits;
};

struct f8e5m2 {
  u8 bits;
};

struct TensorMap {
  alignas(128) u64 opaque[16];
};

// Names one wgmma instruction.
template <int N, class A, class B, bool TransposeA, bool TransposeB> struct Wgmma {};

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
