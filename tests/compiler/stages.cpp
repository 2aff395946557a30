// The verifiers refuse what a faulty pass might leave.
#include "analysis/stages.h"

#include "ir/verifier.h"
#include "support/ir_text.h"
#include "support/testing.h"

namespace {

using namespace test;

/// The lines start out with a stage %s.
std::unique_ptr<tj::ir::Function> holding_a_stage(const std::string& lines) {
  return function_of("\n%s: stage = ring_acquire %ring" + lines);
}

std::string verdict(const std::string& lines) {
  const auto function = holding_a_stage(lines);
  return error_of([&] {
    tj::ir::verify(*function, "a pass");
    tj::codegen::verify_stages(*function, "a pass");
  });
}

int most_held(const std::string& lines) {
  const auto function = holding_a_stage(lines);
  return tj::codegen::stages_held(*function).begin()->second;
}

const std::string read_and_released = R"(
    %t: shared<64xf32> = stage_tile %s
    %v: tile<64xf32> = read_shared %t
    ring_release %ring, %s)",
                  released_a_trip_late = R"(
    %last: stage = for_loop %s, %n (%before: stage, %i: i32) {
      %next: stage = ring_acquire %ring
      ring_release %ring, %before
      yield %next
    }
    ring_release %ring, %last)";

TEST_CASE("a stage may be released at once, a trip late, or on both sides of a branch") {
  CHECK(verdict(read_and_released) == "no error");
  CHECK(verdict(released_a_trip_late) == "no error");
  CHECK(verdict(R"(
      if_else %c {
        ring_release %ring, %s
      } {
        ring_release %ring, %s
      })") == "no error");
}

TEST_CASE("a ring needs as many stages as are held at once") {
  CHECK(most_held(read_and_released) == 1);
  CHECK(most_held(released_a_trip_late) == 2);
}

TEST_CASE("a stage is released exactly once") {
  CHECK_CONTAINS(verdict(""), "after a pass, the stage from");
  CHECK_CONTAINS(verdict(""), "is never given up");
  CHECK_CONTAINS(verdict(read_and_released + "\nring_release %ring, %s"), "is given up twice");
  CHECK_CONTAINS(verdict(R"(
      for_loop %n (%i: i32) {
        ring_release %ring, %s
      })"),
                 "is given up on every trip of a loop");
  CHECK_CONTAINS(verdict(R"(
      if_else %c {
        ring_release %ring, %s
      } {
      })"),
                 "is given up on one side of a branch only");
  CHECK_CONTAINS(verdict(R"(
      if_else %c {
        ring_release %ring, %s
        ring_release %ring, %s
      } {
        ring_release %ring, %s
      })"),
                 "is given up twice");
  CHECK_CONTAINS(verdict(R"(
      if_else %c {
        for_loop %n (%i: i32) {
          ring_release %ring, %s
        }
      } {
        ring_release %ring, %s
      })"),
                 "is given up on every trip of a loop");
}

TEST_CASE("a stage is not read after its release") {
  CHECK_CONTAINS(verdict(read_and_released + "\n%w: tile<64xf32> = read_shared %t"),
                 "is read after its release");
  CHECK_CONTAINS(verdict(R"(
      %t: shared<64xf32> = stage_tile %s
      if_else %c {
        ring_release %ring, %s
        %v: tile<64xf32> = read_shared %t
      } {
        ring_release %ring, %s
      })"),
                 "is read after its release");
}

TEST_CASE("a token is waited for exactly once") {
  const std::string started = read_and_released + "\n%token: token<64xf32> = to_token %v",
                    wait = "\n%sum: tile<64xf32> = mma_wait %token pending=0";
  CHECK(verdict(started + wait) == "no error");
  CHECK_CONTAINS(verdict(started), "the token from");
  CHECK_CONTAINS(verdict(started + wait + wait), "is given up twice");
}

TEST_CASE("types agree, and values stay in their regions") {
  CHECK_CONTAINS(verdict("\n%a: f32 = add %f, %n"), "operand types differ");
  CHECK_CONTAINS(verdict(R"(
      %r: f32 = for_loop %f, %n (%a: f32, %i: i32) {
        yield %i
      })"),
                 "the carried values disagree");
  CHECK_CONTAINS(verdict(R"(
      for_loop %n (%i: i32) {
      }
      %a: i32 = add %i, %n)"),
                 "it uses a value that is not defined there");
}

} // namespace
