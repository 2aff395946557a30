#include "ir/annotation.h"

#include <fmt/ranges.h>

namespace tilejit::ir {
namespace {

std::string field_text(const Fields::Field& field) {
  switch (field.form) {
  case Fields::Field::flag: return field.name;
  case Fields::Field::number: return fmt::format("{}={}", field.name, field.numbers[0]);
  case Fields::Field::list: return fmt::format("{}={}", field.name, shape_text(field.numbers));
  case Fields::Field::word: return fmt::format("{}={}", field.name, field.text);
  default: return fmt::format("{}={}", field.name, in_quotes(field.text));
  }
}

} // namespace

void Fields::operator()(StringRef name, bool& flag) {
  if (is_parsing_)
    flag = find(name, Field::flag);
  else if (flag)
    all.push_back({name.str()});
}

void Fields::operator()(StringRef name, std::string& text) {
  if (!is_parsing_ && !text.empty()) all.push_back({name.str(), {}, text, Field::string});
  if (const Field* field = is_parsing_ ? find(name, Field::string) : nullptr) text = field->text;
}

const Fields::Field* Fields::find(StringRef name, Field::Form form) {
  const auto found = llvm::find_if(
      all, [&](const Field& field) { return field.name == name && field.form == form; });
  if (found == all.end()) return nullptr;
  found_ = *found;
  all.erase(found);
  return &found_;
}

int Fields::one_of(StringRef name, int choice, ArrayRef<StringRef> words) {
  if (!is_parsing_) all.push_back({name.str(), {}, words[choice].str(), Field::word});
  const Field* field = is_parsing_ ? find(name, Field::word) : nullptr;
  if (!field) return choice;
  const auto* word = llvm::find(words, field->text);
  if (word == words.end()) all.push_back(*field);
  return word == words.end() ? choice : static_cast<int>(word - words.begin());
}

std::string Annotations::text() const {
  std::string text;
  for (const auto& entry : entries_) {
    Fields fields(false);
    entry->print(fields);
    SmallVector<std::string> parts;
    for (const Fields::Field& field : fields.all) parts.push_back(field_text(field));
    text += fmt::format(" #{}", entry->name);
    if (!parts.empty()) text += fmt::format("({})", fmt::join(parts, " "));
  }
  return text;
}

void Annotations::set_entry(std::shared_ptr<const Entry> entry) {
  for (auto& old : entries_)
    if (old->name == entry->name) return old.swap(entry);
  entries_.push_back(std::move(entry));
}

} // namespace tilejit::ir
