// Choices about how a kernel is compiled and run. Only `fast_math` changes what it computes.
#pragma once

#pragma GCC visibility push(default)
namespace tilejit {

struct KernelOptions {
  /// False keeps one tile a CUDA block, and loops as they were written.
  bool regroup = true;
  /// False compiles as if nothing were known about alignment or unit strides.
  bool hints = true;
  /// The warps that share a tile: a power of two up to 32, or 0 for the compiler's choice.
  int warps = 0;
  /// The depth of the ring that feeds `mma` in a loop, or 0 for the compiler's choice.
  int stages = 0;
  /// Uses only the instructions of an older GPU: 75, 80 or 89, say. 0 sets no limit.
  int max_sm = 0;
  /// Makes the interpreter fail when two blocks race on an element.
  bool check_races = false;
  /// Makes ncu, compute-sanitizer and cuda-gdb point at the lines of your C++.
  bool line_info = false;
  /// Allows fused multiply-adds, approximate functions and division, and folded constants.
  bool fast_math = false;
  /// Gives a block's results the same bits whatever the grid, and whatever the other blocks hold.
  bool batch_invariant = false;
  /// Compiles for the GPU at hand just the program that this one would run: 75 or 121, say.
  int as_sm = 0;
  /// Keeps the tile of a product, and has no blocks share a loop, where the compiler would.
  bool keeps_tile = false;
  /// Takes the tile that the compiler's model puts this many places behind the best. For `tune`.
  int runner_up = 0;

  bool operator==(const KernelOptions&) const = default;
};

} // namespace tilejit
#pragma GCC visibility pop
