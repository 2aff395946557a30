#include "fuzz/generators/script.h"

#include <set>

namespace fuzz {

using tj::Tile;

std::string text_of(const Terms& terms) {
  std::vector<std::string> texts;
  for (const Term& term : terms) texts.push_back(term.text);
  return fmt::format("{{{}}}", fmt::join(texts, ", "));
}

tj::Tiles traced(const Terms& terms, Frame& frame) {
  tj::Tiles tiles;
  for (const Term& term : terms) tiles.push_back(term.trace(frame));
  return tiles;
}

#define TERM_OPERATOR(symbol)                                                                      \
  Term operator symbol(const Term& a, const Term& b) {                                             \
    return {"(" + a.text + " " #symbol " " + b.text + ")",                                         \
            [a = a.trace, b = b.trace](Frame& frame) {                                             \
              const Tile left = a(frame);                                                          \
              return left symbol b(frame);                                                         \
            }};                                                                                    \
  }                                                                                                \
  Term operator symbol(const Term& a, int64_t b) {                                                 \
    return {"(" + a.text + " " #symbol " " + text_of(b) + ")",                                     \
            [a = a.trace, b](Frame& frame) { return a(frame) symbol b; }};                         \
  }
TERM_OPERATOR(+);
TERM_OPERATOR(-);
TERM_OPERATOR(*);
TERM_OPERATOR(%);
TERM_OPERATOR(&);
TERM_OPERATOR(>>);
TERM_OPERATOR(<);
TERM_OPERATOR(>);

Term constant(int64_t value) {
  return {text_of(value), [value](Frame&) { return Tile(static_cast<int>(value)); }};
}

Term variable(const std::string& name) {
  return {name, [name](Frame& frame) { return frame.tiles.at(name); }};
}

ViewTerm slice(const ViewTerm& view, int axis, const Term& start, const Term& stop) {
  return {fmt::format("{}.slice({}, {}, {})", view.text, axis, start.text, stop.text),
          [=](Frame& frame) {
            const Tile first = start.trace(frame);
            return view.trace(frame).slice(axis, first, stop.trace(frame));
          }};
}

Term cast(const Term& x, tj::DType dtype) { return CALL(astype, x, dtype); }
Term reshaped(const Term& x, const tj::Shape& shape) { return CALL(reshape, x, shape); }

Term Script::let(const std::string& stem, const Term& value) {
  const std::string name = fresh(stem);
  add({fmt::format("Tile {} = {}", name, value.text),
       [=](Frame& frame) { frame.tiles.emplace(name, value.trace(frame)); }});
  return variable(name);
}

void Script::assign(const Term& variable, const Term& value) {
  add({fmt::format("{} = {}", variable.text, value.text),
       [=](Frame& frame) { frame.tiles.at(variable.text) = value.trace(frame); }});
}

Statement Script::finish() {
  std::string text;
  for (const Statement& statement : statements_)
    text += statement.text + (statement.text.ends_with('}') ? "\n" : ";\n");
  return {text, [statements = std::exchange(statements_, {})](Frame& frame) {
            std::set<std::string> outer;
            for (const auto& entry : frame.tiles) outer.insert(entry.first);
            for (const Statement& statement : statements) statement.trace(frame);
            std::erase_if(frame.tiles,
                          [&](const auto& entry) { return !outer.contains(entry.first); });
          }};
}

Statement Script::block(const std::string& header, const std::function<void()>& body) {
  std::vector<Statement> outer = std::exchange(statements_, {});
  body();
  const Statement inner = finish();
  statements_ = std::move(outer);
  std::string text = header + " {\n";
  for (const char c : inner.text)
    text += text.back() == '\n' ? std::string("  ") + c : std::string{c};
  return {text + "}", inner.trace};
}

namespace {

void trip(Frame& frame, const std::string& name, const Tile& counter, const Statement& body) {
  frame.tiles.emplace(name, counter);
  body.trace(frame);
  frame.tiles.erase(name);
}

} // namespace

void Script::range(const Term& start, const Term& stop, int step, const Body& body) {
  const std::string name = fresh("j");
  const Statement loop =
      block(fmt::format("for (Tile {} : range({}, {}, {}))", name, start.text, stop.text, step),
            [&] { body(variable(name)); });
  add({loop.text, [=](Frame& frame) {
         const Tile first = start.trace(frame);
         for (const Tile j : tj::range(first, stop.trace(frame), step)) trip(frame, name, j, loop);
       }});
}

void Script::unrolled(int count, const Body& body) {
  const std::string name = fresh("u");
  const Statement loop = block(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", name, count),
                               [&] { body(variable(name)); });
  add({loop.text, [=](Frame& frame) {
         for (int u = 0; u < count; ++u) trip(frame, name, u, loop);
       }});
}

void Script::while_below(const Term& stop, const Body& body) {
  const Term counter = let("j", constant(0)), condition = counter < stop;
  const Statement loop = block("while_loop" + condition.text, [&] {
    body(counter);
    assign(counter, counter + 1);
  });
  add({loop.text, [=](Frame& frame) {
         tj::while_loop([&] { return condition.trace(frame); }, [&] { loop.trace(frame); });
       }});
}

void Script::if_then(const Term& condition, const std::function<void()>& body) {
  const Statement branch = block("if_then" + condition.text, body);
  add({branch.text,
       [=](Frame& frame) { tj::if_then(condition.trace(frame), [&] { branch.trace(frame); }); }});
}

} // namespace fuzz
