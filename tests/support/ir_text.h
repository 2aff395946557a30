// A few lines of IR as a function, and where two long texts part.
#pragma once

#include "ir/parser.h"
#include "schedule/annotations.h"

namespace test {

/// The lines may use %x, a vector of f32; %n, its length; %f and %c, an f32 and a bool; and %ring.
inline std::unique_ptr<tilejit::ir::Function> function_of(const std::string& lines) {
  return tilejit::ir::parse(
      R"(kernel "k"(%arg0: pointer<f32>, %arg1: f32, %arg2: i32, %arg3: bool) {
           %ring: ring = make_ring #ring(stage_bytes=256 cp_async stages=0 offset=0 barriers=0)
           %f: f32 = bitcast %arg1
           %n: i32 = bitcast %arg2
           %c: bool = bitcast %arg3
           %x: tensor_view<?xf32> = make_tensor_view %arg0 shape=[%n] strides=[%n])" +
          lines + "\n}\n",
      tilejit::codegen::annotation_kinds());
}

/// The first lines that differ, but for those that are comments; empty if none do.
inline std::string first_difference(llvm::StringRef a, llvm::StringRef b) {
  const auto next_line = [](llvm::StringRef& text) {
    llvm::StringRef line;
    do std::tie(line, text) = text.split('\n');
    while (line.ltrim().take_front(2) == "//");
    return line;
  };
  while (!a.empty() || !b.empty())
    if (const llvm::StringRef x = next_line(a), y = next_line(b); x != y)
      return fmt::format("\n{}\n{}\n", x.str(), y.str());
  return "";
}

} // namespace test
