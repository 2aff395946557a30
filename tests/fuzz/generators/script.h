// A kernel that is put together before it is traced. Every piece has its text, and a way to trace
// it.
#pragma once

#include "tilejit/tilejit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

namespace tj = tilejit;

namespace fuzz {

/// The arguments and variables of one trace.
struct Frame {
  std::vector<tj::View> views;
  std::map<std::string, tj::Tile> tiles;
};

template <class T> struct Piece {
  std::string text;
  std::function<T(Frame&)> trace;
};
using Term = Piece<tj::Tile>;
using ViewTerm = Piece<tj::View>;
using Terms = std::vector<Term>;
using Statement = Piece<void>;

inline std::string text_of(int64_t number) { return std::to_string(number); }
inline std::string text_of(tj::DType dtype) { return tj::name_of(dtype); }
inline std::string text_of(const tj::Shape& x) { return fmt::format("{{{}}}", fmt::join(x, ", ")); }
std::string text_of(const Terms& terms);
template <class T> std::string text_of(const Piece<T>& piece) { return piece.text; }

tj::Tiles traced(const Terms& terms, Frame& frame);
template <class T> T traced(const Piece<T>& piece, Frame& frame) { return piece.trace(frame); }
template <class T> const T& traced(const T& constant, Frame&) { return constant; }

template <class Function, class... Args>
auto lift(const char* name, Function function, const Args&... args) {
  using Result = decltype(function(traced(args, std::declval<Frame&>())...));
  return Piece<Result>{fmt::format("{}({})", name, fmt::join(std::vector{text_of(args)...}, ", ")),
                       [=](Frame& frame) {
                         // Braces fix the order, so that every compiler traces the same program.
                         return std::apply(function, std::tuple{traced(args, frame)...});
                       }};
}

/// A call of one of the language's functions, on pieces and constants.
#define CALL(name, ...)                                                                            \
  lift(                                                                                            \
      #name, [](const auto&... x) { return tj::name(x...); }, __VA_ARGS__)
/// A piece that is written out, such as a function's options.
#define VERBATIM(type, ...)                                                                        \
  Piece<type> {                                                                                    \
#__VA_ARGS__, [](Frame&) { return type __VA_ARGS__; }                                          \
  }

#define TERM_OPERATOR(symbol)                                                                      \
  Term operator symbol(const Term& a, const Term& b);                                              \
  Term operator symbol(const Term& a, int64_t b)
TERM_OPERATOR(+);
TERM_OPERATOR(-);
TERM_OPERATOR(*);
TERM_OPERATOR(%);
TERM_OPERATOR(&);
TERM_OPERATOR(>>);
TERM_OPERATOR(<);
TERM_OPERATOR(>);
#undef TERM_OPERATOR

Term constant(int64_t value);
Term variable(const std::string& name);
ViewTerm slice(const ViewTerm& view, int axis, const Term& start, const Term& stop);
Term cast(const Term& x, tj::DType dtype);
Term reshaped(const Term& x, const tj::Shape& shape);

class Script {
public:
  void add(Statement statement) { statements_.push_back(std::move(statement)); }
  /// Declares a variable, with a number after `stem`.
  Term let(const std::string& stem, const Term& value);
  void assign(const Term& variable, const Term& value);

  using Body = std::function<void(const Term& counter)>;
  void range(const Term& start, const Term& stop, int step, const Body& body);
  /// A native loop, whose body is traced `count` times.
  void unrolled(int count, const Body& body);
  void while_below(const Term& stop, const Body& body);
  void if_then(const Term& condition, const std::function<void()>& body);

  Statement finish();

private:
  std::string fresh(const std::string& stem) { return stem + std::to_string(names_++); }
  Statement block(const std::string& header, const std::function<void()>& body);

  std::vector<Statement> statements_;
  int names_ = 0;
};

} // namespace fuzz
