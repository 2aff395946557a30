// The tensors of a random product loop, and the ways in which a tile of one reaches `mma`.
#pragma once

#include "fuzz/generators/choices.h"
#include "fuzz/generators/script.h"

namespace fuzz {

/// One axis of a tile: its size, its index in tiles, and the extent of the whole matrix.
struct Side {
  int64_t size;
  Term index;
  int64_t extent;

  Term start() const { return index * size; }
  int64_t tiles() const { return tj::cdiv(extent, size); }
};

struct Values {
  int low, high;
  bool is_permutation = false;
};

inline bool is_float(tj::DType dtype) { return dtype >= tj::f8e4m3; }
inline bool is_fp8(tj::DType dtype) { return dtype == tj::f8e4m3 || dtype == tj::f8e5m2; }
Term column(int64_t size);
Term row(int64_t size);
Term load(const ViewTerm& view, const Terms& index, const tj::Shape& shape, int padding = 0);

class Operands {
public:
  Operands(const Recipe& recipe, tj::Device on, Choices& choose, Script& script)
      : recipe_(recipe), on_(on), choose_(choose), script_(script),
        plain_(choose.dice("temper").pick({80, 60, 45, 30})) {}

  /// Declares a tile that has been fetched and worked on in some random way.
  Term operand(const std::string& name, const Side& rows, const Side& columns, tj::DType dtype,
               bool prefers_transpose = false);
  /// A tile of factors from -1 to 1. A side of size 1 has one for each tile.
  Term factors(const Side& rows, const Side& columns, tj::DType dtype);

  ViewTerm input(const tj::Shape& shape, tj::DType dtype, Values values);
  /// A matrix for each replica, along a first axis; or if `folded`, one below the other.
  ViewTerm output(int64_t rows, int64_t columns, tj::DType dtype, bool folded = false);

  std::vector<tj::Tensor> arguments;
  std::vector<Trial::Output> outputs;
  std::string notes;                ///< on the tensors, as comments
  std::vector<ViewTerm> neighbours; ///< interleaved with operands, and still to be written
  int64_t bytes = 0;                ///< of all operands' tiles

private:
  tj::Tensor filled(const tj::Shape& shape, tj::DType dtype, Values values);
  ViewTerm pass(const tj::Tensor& tensor, const std::string& remark = "");
  ViewTerm placed(tj::Shape shape, tj::DType dtype, Values values);
  Term fetch(const Side& rows, const Side& columns, tj::DType dtype, Values values);
  Term gather(const Side& rows, const Side& columns, tj::DType dtype, Values values);
  Term unpack(const Side& rows, const Side& columns, tj::DType dtype);
  Term work_on(const Term& x, const Side& rows, const Side& columns, tj::DType dtype);

  const Recipe& recipe_;
  tj::Device on_;
  Choices& choose_;
  Script& script_;
  /// How often this program takes the plain way.
  int plain_;
};

} // namespace fuzz
