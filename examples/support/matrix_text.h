// Square matrices as text: a line "<nrows> <ncols>", then a line for each row. # starts a comment.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

namespace example {

/// Reads a word at a time, so that no line is ever held whole. Every error names its line.
class MatrixReader {
public:
  static constexpr std::int64_t max_size = 32768;

  explicit MatrixReader(std::FILE* file);
  /// `size` is what the header must say; if it is 0, the header sets it. Values must fit in f16.
  std::vector<double> read(const std::string& name, std::int64_t& size);
  void expect_end();

private:
  int next_byte();
  void advance();
  /// Moves to the next line that has a word. False at the end of the input.
  bool next_line();
  /// The next word of this line, into `word_`. False if there is none.
  bool next_word();
  std::int64_t read_size(const std::string& name);
  double word_as_value() const;
  [[noreturn]] void reject(const std::string& message) const;

  enum class Encoding { bytes, utf16_little, utf16_big };
  std::FILE* file_;
  Encoding encoding_ = Encoding::bytes;
  int character_ = 0;
  std::int64_t line_ = 1;
  std::string word_;
};

/// Each value in the fewest digits that read back as the same f32.
void write_matrix(std::FILE* file, const std::vector<float>& values, std::int64_t size);

} // namespace example
