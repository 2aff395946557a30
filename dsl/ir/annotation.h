// What code generation has decided about a value, an op or a block. The IR only carries, copies,
// prints and parses these. An annotation is any struct like this one, printed `#team(threads=128)`:
//
//     struct Team {
//       static constexpr char name[] = "team";
//       int threads = 0;
//       void fields(ir::Fields& field) { field("threads", threads); }
//     };
#pragma once

#include "support.h"

#include <memory>

namespace tilejit::ir {

/// Takes an annotation's members to text, or back.
class Fields {
public:
  struct Field {
    std::string name;
    SmallVector<int64_t> numbers = {};
    std::string text = {};
    enum Form : std::uint8_t { flag, number, list, word, string } form = flag;
  };

  explicit Fields(bool is_parsing) : is_parsing_(is_parsing) {}

  void operator()(StringRef name, bool& flag);
  void operator()(StringRef name, std::string& text);
  template <std::integral T> void operator()(StringRef name, T& number) {
    if (!is_parsing_)
      return all.push_back({name.str(), {static_cast<int64_t>(number)}, "", Field::number});
    if (const Field* field = find(name, Field::number)) number = static_cast<T>(field->numbers[0]);
  }
  template <class T> void operator()(StringRef name, llvm::SmallVectorImpl<T>& list) {
    if (!is_parsing_)
      return all.push_back({name.str(), {list.begin(), list.end()}, "", Field::list});
    if (const Field* field = find(name, Field::list))
      list.assign(field->numbers.begin(), field->numbers.end());
  }
  template <class Enum> void operator()(StringRef name, Enum& choice, ArrayRef<StringRef> words) {
    choice = static_cast<Enum>(one_of(name, static_cast<int>(choice), words));
  }

  /// Parsing takes out each field that it understands.
  std::vector<Field> all;

private:
  const Field* find(StringRef name, Field::Form form);
  int one_of(StringRef name, int choice, ArrayRef<StringRef> words);

  bool is_parsing_;
  Field found_;
};

class Annotations {
public:
  template <class T> const T* find() const {
    for (const auto& entry : entries_)
      if (entry->name == T::name) return &static_cast<const Holder<T>&>(*entry).value;
    return nullptr;
  }
  template <class T> bool has() const { return find<T>(); }
  template <class T> const T& get() const {
    expect(has<T>(), T::name);
    return *find<T>();
  }
  template <class T> void set(T value) { set_entry(std::make_shared<Holder<T>>(std::move(value))); }

  /// Each with a space before it.
  std::string text() const;

  /// How to parse one kind.
  struct Kind {
    const char* name;
    void (*add)(Annotations&, Fields&);
  };
  template <class T> static constexpr Kind kind() {
    return {T::name, [](Annotations& to, Fields& fields) {
              T value{};
              value.fields(fields);
              to.set(std::move(value));
            }};
  }

private:
  struct Entry {
    explicit Entry(const char* name) : name(name) {}
    virtual ~Entry() = default;
    virtual void print(Fields& fields) const = 0;
    const char* name;
  };
  template <class T> struct Holder final : Entry {
    explicit Holder(T value) : Entry(T::name), value(std::move(value)) {}
    void print(Fields& fields) const override { T(value).fields(fields); }
    T value;
  };

  void set_entry(std::shared_ptr<const Entry> entry);

  /// Never changed, so that clones can share them.
  std::vector<std::shared_ptr<const Entry>> entries_;
};

} // namespace tilejit::ir
