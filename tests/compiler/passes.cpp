// One pass at a time, on a few lines of IR.
#include "passes/passes.h"

#include "ir/printer.h"
#include "ir/verifier.h"
#include "support/ir_text.h"
#include "support/testing.h"

namespace {

using namespace test;
namespace codegen = tj::codegen;
using Pass = std::function<void(tj::ir::Function&)>;

/// Printing numbers the values afresh, so their names do not count.
void check_pass(const Pass& pass, const std::string& before, const std::string& after) {
  const auto found = function_of(before), expected = function_of(after);
  pass(*found);
  tj::ir::verify(*found, "the pass");
  CHECK(tj::ir::print(*found) == tj::ir::print(*expected));
}

/// The same, but for what the pass leaves lying about.
void check_tidied(const Pass& pass, const std::string& before, const std::string& after) {
  const auto found = function_of(before), expected = function_of(after);
  pass(*found);
  tj::ir::verify(*found, "the pass");
  codegen::drop_dead(*found);
  codegen::drop_dead(*expected);
  CHECK(tj::ir::print(*found) == tj::ir::print(*expected));
}

TEST_CASE("fold evaluates constants, and knows the identities of integers") {
  check_tidied(codegen::fold, R"(
      %two: i32 = constant 2
      %one: i32 = div %two, %two
      %same: i32 = mul %one, %n
      %four: i32 = add %two, %two
      print %same, %four "{} {}")",
               R"(
      %four: i32 = constant 4
      print %n, %four "{} {}")");
}

TEST_CASE("fold leaves -0.0 + 0, and a division by zero that may never run") {
  const std::string lines = R"(
      %zero: f32 = constant 0
      %sum: f32 = add %f, %zero
      %none: i32 = constant 0
      %bad: i32 = div %none, %none)";
  check_pass(codegen::fold, lines, lines);
}

TEST_CASE("fold computes what is uniform as a scalar, and inlines a constant branch") {
  check_tidied(codegen::fold, R"(
      %all: tile<64xf32> = broadcast %f
      %no: bool = constant false
      %r: tile<64xf32> = if_else %no {
        yield %all
      } {
        %e: tile<64xf32> = exp %all
        yield %e
      }
      print %r "{}")",
               R"(
      %e: f32 = exp %f
      %r: tile<64xf32> = broadcast %e
      print %r "{}")");
}

TEST_CASE("hoist moves out what is invariant, but no load and no tile that is cheap to make") {
  check_pass(codegen::hoist, R"(
      for_loop %n (%i: i32) {
        %p: partition_view<64xf32> = make_partition_view %x tile=[64@0] step=[64]
        %e: f32 = exp %f
        %cheap: tile<64xf32> = broadcast %e
        %v: tile<64xf32> = tile_load %p[%n]
        tile_store %p[%i], %cheap
      })",
             R"(
      %p: partition_view<64xf32> = make_partition_view %x tile=[64@0] step=[64]
      %e: f32 = exp %f
      for_loop %n (%i: i32) {
        %cheap: tile<64xf32> = broadcast %e
        %v: tile<64xf32> = tile_load %p[%n]
        tile_store %p[%i], %cheap
      })");
}

TEST_CASE("cse joins equal ops, if their modes agree and the first is still in scope") {
  check_pass(codegen::cse, R"(
      %a: f32 = exp %f
      %rough: f32 = exp %f approx
      if_else %c {
        %b: f32 = exp %f
        %inner: f32 = log %b
      } {
      }
      %outer: f32 = log %a)",
             R"(
      %a: f32 = exp %f
      %rough: f32 = exp %f approx
      if_else %c {
        %inner: f32 = log %a
      } {
      }
      %outer: f32 = log %a)");
}

TEST_CASE("drop_dead finds a carried value that only feeds itself") {
  const auto function = function_of(R"(
      %r: f32, %q: f32 = for_loop %arg1, %arg1, %arg2 (%idle: f32, %used: f32, %i: i32) {
        %a: f32 = add %idle, %used
        %b: f32 = exp %used
        yield %a, %b
      }
      print %q "{}")");
  codegen::drop_dead(*function);
  CHECK(llvm::StringRef(tj::ir::print(*function)).split('\n').second.str() ==
        R"(  %0: f32 = for_loop %arg1, %arg2 (%1: f32, %2: i32) {  // ?
    %3: f32 = exp %1
    yield %3
  }
  print %0 "{}"
}
)");
}

TEST_CASE("fold_indices makes a window of a regular gather") {
  check_tidied(codegen::fold_indices, R"(
      %steps: tile<8xi32> = iota weights=[3, 6, 12]
      %at: tile<8xi32> = add %steps, %n
      %p: partition_view<8xf32> = make_partition_view %x tile=[8@index] step=[1]
      %v: tile<8xf32> = tile_load %p[%at]
      print %v "{}")",
               R"(
      %p: partition_view<8xf32> = make_partition_view %x tile=[8@0*3] step=[1]
      %v: tile<8xf32> = tile_load %p[%n]
      print %v "{}")");
}

TEST_CASE("mask_dead gives a reduction its identity in place of dead elements") {
  const auto product_of = [](int extent) {
    return fmt::format(R"(
      %p: partition_view<{0}xf32> = make_partition_view %x tile=[8@0] step=[{0}]
      %v: tile<{0}xf32> = tile_load %p[%n]
      %r: f32 = reduce %v axes=[0] (%a: f32, %b: f32) {{
        %ab: f32 = mul %a, %b
        yield %ab
      }}
      print %r "{{}}")",
                       extent);
  };
  check_tidied(codegen::mask_dead, product_of(8), product_of(8));
  check_tidied(codegen::mask_dead, product_of(5), R"(
      %p: partition_view<5xf32> = make_partition_view %x tile=[8@0] step=[5]
      %v: tile<5xf32> = tile_load %p[%n]
      %i: tile<8xi32> = iota weights=[1, 2, 4]
      %five: i32 = constant 5
      %is_live: tile<8xbool> = lt %i, %five
      %padded: tile<8xf32> = reshape %v
      %one: f32 = constant 1
      %masked: tile<8xf32> = select %is_live, %padded, %one
      %r: f32 = reduce %masked axes=[0] (%a: f32, %b: f32) {
        %ab: f32 = mul %a, %b
        yield %ab
      }
      print %r "{}")");
}

TEST_CASE("specialize_warps gives the producer the fills, and only what they need") {
  check_tidied([](tj::ir::Function& function) { codegen::specialize_warps(function, 32); },
               R"(
      %p: partition_view<64xf32> = make_partition_view %x tile=[64@0] step=[64]
      for_loop %n (%i: i32) {
        %s: stage = ring_acquire %ring {
          copy_async %p[%i]
        }
        %t: shared<64xf32> = stage_tile %s
        %v: tile<64xf32> = read_shared %t
        ring_release %ring, %s
        print %v "{}"
      })",
               R"(
      specialize { #team(threads=32 producer idle=0 registers=0 blocks_per_sm=0 most_unrolled=0)
        %m: i32 = bitcast %arg2
        %y: tensor_view<?xf32> = make_tensor_view %arg0 shape=[%m] strides=[%m]
        %p: partition_view<64xf32> = make_partition_view %y tile=[64@0] step=[64]
        for_loop %m (%i: i32) {
          ring_fill %ring {
            copy_async %p[%i]
          }
        }
      } {
        %m: i32 = bitcast %arg2
        for_loop %m (%i: i32) {
          %s: stage = ring_acquire %ring
          %t: shared<64xf32> = stage_tile %s
          %v: tile<64xf32> = read_shared %t
          ring_release %ring, %s
          print %v "{}"
        }
      })");
}

} // namespace
