#include "matrix_text.h"

#include <fmt/ranges.h>

#include <charconv>
#include <cmath>

namespace example {
namespace {

using std::int64_t;

constexpr int no_break_space = 0xa0, byte_order_mark = 0xfeff;

bool is_blank(int c) {
  return c == ' ' || c == '\t' || c == no_break_space || c == byte_order_mark;
}
bool ends_line(int c) { return c == '\n' || c == '\r' || c == EOF; }

} // namespace

MatrixReader::MatrixReader(std::FILE* file) : file_(file) {
  const int first = next_byte();
  if (first != 0xff && first != 0xfe) {
    std::ungetc(first, file);
  } else {
    encoding_ = first == 0xff ? Encoding::utf16_little : Encoding::utf16_big;
    next_byte();
  }
  advance();
}

int MatrixReader::next_byte() { return getc_unlocked(file_); }

void MatrixReader::advance() {
  const int before = character_;
  character_ = next_byte();
  if (encoding_ != Encoding::bytes && character_ != EOF) {
    const int second = next_byte() & 0xff;
    character_ =
        encoding_ == Encoding::utf16_little ? second << 8 | character_ : character_ << 8 | second;
  } else if (character_ == 0xc2 || character_ == 0xef) {
    // The only UTF-8 that matters outside comments: a no-break space, or a byte order mark.
    int more = character_ == 0xc2 ? 1 : 2;
    for (character_ &= 0x0f; more > 0; --more) {
      const int next = next_byte();
      if ((next & 0xc0) != 0x80) {
        std::ungetc(next, file_);
        character_ = '?';
        break;
      }
      character_ = character_ << 6 | (next & 0x3f);
    }
  }
  if (character_ != EOF && (before == '\n' || (before == '\r' && character_ != '\n'))) ++line_;
}

bool MatrixReader::next_word() {
  while (is_blank(character_)) advance();
  if (character_ == '#')
    while (!ends_line(character_)) advance();
  constexpr size_t longest = 400;
  for (word_.clear(); !ends_line(character_) && !is_blank(character_); advance()) {
    word_ += character_ > ' ' && character_ < 0x7f ? static_cast<char>(character_) : '?';
    if (word_.size() > longest) reject(fmt::format("'{:.20}...' is not a number", word_));
  }
  return !word_.empty();
}

bool MatrixReader::next_line() {
  for (; !next_word(); advance())
    if (character_ == EOF) return false;
  return true;
}

void MatrixReader::reject(const std::string& message) const {
  throw std::runtime_error(fmt::format("line {}: {}", line_, message));
}

int64_t MatrixReader::read_size(const std::string& name) {
  if (!next_line()) reject(fmt::format("the input ends before matrix {}", name));
  const std::string rows = word_, columns = next_word() ? word_ : "";
  if (columns.empty() || next_word() ||
      (rows + columns).find_first_not_of("0123456789") != std::string::npos)
    reject(fmt::format("expected the header of matrix {}: two whole numbers, '<nrows> <ncols>'",
                       name));
  const double height = std::strtod(rows.c_str(), nullptr),
               width = std::strtod(columns.c_str(), nullptr);
  if (height != width || height < 1 || height > max_size)
    reject(fmt::format("matrix {} is {:.20} x {:.20}, but must be square, and from 1 to {} a side",
                       name, rows, columns, max_size));
  return static_cast<int64_t>(height);
}

double MatrixReader::word_as_value() const {
  const char *first = word_.c_str() + (word_[0] == '+' && word_[1] != '-'),
             *last = word_.c_str() + word_.size();
  double value = 0;
  const auto [end, error] = std::from_chars(first, last, value);
  if (end != last || error == std::errc::invalid_argument || std::isnan(value))
    reject(fmt::format("'{:.40}' is not a number{}", word_,
                       word_.find_first_of(",;") == std::string::npos
                           ? ""
                           : "; separate values with spaces, and use a decimal point"));
  if (error == std::errc::result_out_of_range) value = std::strtod(first, nullptr);
  // From here on, a value would round to infinity.
  if (std::abs(value) >= 65520)
    reject(fmt::format("{:.40} is beyond f16, whose largest value is 65504", word_));
  return value;
}

std::vector<double> MatrixReader::read(const std::string& name, int64_t& size) {
  const int64_t stated = read_size(name);
  if (size != 0 && stated != size)
    reject(fmt::format("matrix {0} is {1} x {1}, but N is {2}", name, stated, size));
  size = stated;
  // Grown as values arrive, so that a header alone allocates nothing.
  std::vector<double> values;
  for (int64_t row = 1; row <= size; ++row) {
    if (!next_line())
      reject(
          fmt::format("the input ends after {} of the {} rows of matrix {}", row - 1, size, name));
    int64_t count = 0;
    do {
      const double value = word_as_value();
      if (++count <= size) values.push_back(value);
    } while (next_word());
    if (count != size)
      reject(fmt::format("row {} of matrix {} has {} values, not {}", row, name, count, size));
  }
  return values;
}

void MatrixReader::expect_end() {
  if (next_line()) reject("there is more after the last matrix");
}

void write_matrix(std::FILE* file, const std::vector<float>& values, int64_t size) {
  fmt::print(file, "{0} {0}\n", size);
  for (int64_t row = 0; row < size; ++row)
    fmt::print(file, "{}\n", fmt::join(&values[row * size], &values[row * size] + size, " "));
  if (std::fflush(file) != 0) throw std::runtime_error("the output could not be written");
}

} // namespace example
