#include "ir/scanner.h"

#include <llvm/ADT/StringExtras.h>

#include <charconv>

namespace tilejit::ir {

bool Scanner::sees(StringRef token) {
  rest_ = rest_.ltrim(' ');
  return rest_.take_front(token.size()) == token;
}

bool Scanner::accept(StringRef token) { return sees(token) && rest_.consume_front(token); }

void Scanner::require(StringRef token) {
  if (!accept(token)) reject("expected " + in_quotes(token));
}

StringRef Scanner::word() {
  rest_ = rest_.ltrim(' ');
  const StringRef found = rest_.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
  if (found.empty()) reject("expected a word");
  rest_ = rest_.drop_front(found.size());
  return found;
}

int Scanner::one_of(ArrayRef<StringRef> words) {
  const StringRef found = word();
  if (!llvm::is_contained(words, found)) reject(in_quotes(found) + " is unknown here");
  return static_cast<int>(llvm::find(words, found) - words.begin());
}

int64_t Scanner::integer() {
  const unsigned radix = sees("0b") ? 0 : 10;
  int64_t value = 0;
  if (rest_.consumeInteger(radix, value)) reject("expected an integer");
  return value;
}

Dims Scanner::integers() {
  Dims all;
  require("[");
  list("]", [&] { all.push_back(integer()); });
  return all;
}

Bits Scanner::number(DType dtype) {
  if (dtype == bool_) return one_of({"false", "true"});
  if (is_signed(dtype)) return integer();
  const auto read = [&](auto value) {
    rest_ = rest_.ltrim(' ');
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc()) reject("expected a number");
    rest_ = rest_.drop_front(end - rest_.begin());
    return value;
  };
  if (is_unsigned(dtype)) return read(uint64_t{});
  return from_double(dtype == f64 ? read(0.0) : read(0.0F), dtype);
}

std::string Scanner::string() {
  require("\"");
  std::string text;
  while (!rest_.consume_front("\"")) {
    const bool is_escaped = rest_.consume_front("\\");
    if (rest_.empty()) reject("a string does not end");
    unsigned code = is_escaped && rest_.front() == 'n' ? '\n' : rest_.bytes_begin()[0];
    const bool is_octal = is_escaped && !rest_.take_front(3).getAsInteger(8, code);
    text += static_cast<char>(code);
    rest_ = rest_.substr(is_octal ? 3 : 1);
  }
  return text;
}

DType Scanner::dtype() {
  const StringRef name = word();
  for (int i = 0; is_valid(DType(i)); ++i)
    if (name == tilejit::name_of(DType(i))) return DType(i);
  reject(in_quotes(name) + " is no type");
}

Type Scanner::type() {
  Type found;
  const StringRef start = rest_;
  const auto* kind = llvm::find(Type::kind_names, word());
  if (kind == std::end(Type::kind_names)) {
    rest_ = start;
    return {dtype()};
  }
  found.kind = static_cast<Type::Kind>(kind - std::begin(Type::kind_names));
  if (!accept("<")) return found;
  while (sees("?") || (!rest_.empty() && llvm::isDigit(rest_.front()))) {
    found.shape.push_back(accept("?") ? -1 : integer());
    require("x");
  }
  found.dtype = dtype();
  require(">");
  return found;
}

StringRef Scanner::end_line() {
  StringRef comment;
  if (accept("//"))
    std::tie(comment, rest_) = rest_.split('\n');
  else if (!at_end())
    require("\n");
  while (accept("\n")) continue;
  return comment.trim();
}

void Scanner::list(StringRef close, function_ref<void()> item) {
  for (bool is_first = true; !accept(close); is_first = false) {
    if (!is_first) require(",");
    item();
  }
}

void Scanner::reject(const std::string& why) const {
  fail({}, "line {} of the IR: {}, before {}", text_.drop_back(rest_.size()).count('\n') + 1, why,
       in_quotes(rest_.split('\n').first.take_front(20)));
}

} // namespace tilejit::ir
