#include "support.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Path.h>

#include <typeinfo>

namespace tilejit {

Error::Error(const std::string& message, Location at)
    : std::runtime_error(at.file ? fmt::format("{}:{}: {}", at.file, at.line, message) : message),
      at_(at) {}

void throw_error(Location at, fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args), at);
}

void internal_error(const std::string& what, Location at) {
  fail({}, "internal error in tilejit ({}): {}. Please report it, with the kernel.",
       location_text(at), what);
}

void rethrow_from(const Error& error, Location caller) {
  if (!caller.file || typeid(error) != typeid(Error)) throw;
  const size_t prefix = StringRef(Error("", error.location()).what()).size();
  fail(error.location(), "{} (called from {})", error.what() + prefix, location_text(caller));
}

std::string shape_text(ArrayRef<int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::string location_text(Location at) {
  if (!at.file) return "?";
  std::string file = llvm::sys::path::filename(at.file).str();
  // It goes into comments of generated code, where a line break would end the comment.
  llvm::erase_if(file, [](unsigned char c) { return c < ' '; });
  return fmt::format("{}:{}", file, at.line);
}

std::string in_quotes(StringRef text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '?')
      literal += {'\\', c};
    else if (c == '\n')
      literal += "\\n";
    else if (llvm::isPrint(c))
      literal += c;
    else
      literal += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::string identifier_from(StringRef name) {
  std::string identifier;
  for (const char c : name.take_front(64)) identifier += llvm::isAlnum(c) ? c : '_';
  return identifier.empty() ? "kernel" : identifier;
}

int checked_axis(int axis, int rank, Location at) {
  if (axis < -rank || axis >= rank) fail(at, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

SmallVector<int> checked_permutation(ArrayRef<int> axes, int rank, Location at) {
  SmallVector<int> order;
  for (const int given : axes) {
    const int axis = checked_axis(given, rank, at);
    if (!llvm::is_contained(order, axis)) order.push_back(axis);
  }
  if (count_of(axes) != rank || count_of(order) != rank)
    fail(at, "[{}] is not a permutation of {} axes", fmt::join(axes, ", "), rank);
  return order;
}

} // namespace tilejit
