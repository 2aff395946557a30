// Sorting and selecting. Ties go to the lowest index, so padding loses them.
#include "checks.h"

#include <limits>

namespace tilejit::kernels {
namespace {

/// What a block sorts in registers, as a logarithm, and what it places in a merge.
constexpr int sorted_bits = 13, merged = 512;

/// Padding that no element of `x` comes after.
LoadOptions last_in_order(const View& x, bool descending) {
  const DType dtype = x.dtype();
  if (is_float(dtype)) return {.padding = std::numeric_limits<double>::quiet_NaN()};
  const bool is_signed = dtype == i8 || dtype == i16 || dtype == i32 || dtype == i64;
  const std::uint64_t largest =
      dtype == bool_ ? 1 : UINT64_MAX >> (64 - 8 * size_of(dtype) + is_signed);
  if (!descending) return {.padding = largest};
  return {.padding = is_signed ? -static_cast<int64_t>(largest) - 1 : 0};
}

/// Each block finds the winners of a piece of a row, and further rounds rank the winners.
/// `origins` has the first round's index of each element of `x`.
Call select_largest(const Tensor& x, const std::optional<Tensor>& origins, const Tensor& values,
                    const Tensor& indices, Location at) {
  static const Kernel kernel("select_largest", [](View x, View origins, View values, View indices,
                                                  int64_t width, int64_t count, bool is_first) {
    const Tile row = bid(1), part = load(x, {row, bid(0)}, {width}, last_in_order(x, true));
    const Ranked best = count > 1 ? topk(part, count, 0) : Ranked{max(part), argmax(part)};
    const Tile places = astype(bid(0), indices.dtype()) * width + best.indices;
    store(values, {row, bid(0)}, best.values);
    store(indices, {row, bid(0)}, is_first ? places : gather(origins, {row, places}));
  });
  const int64_t rows = x.shape(0), count = covering(values.shape(1));
  const int64_t width = std::min(covering(x.shape(1)), std::max<int64_t>(8192, 4 * count));
  const int64_t pieces = cdiv(x.shape(1), width);
  const auto round = [&](const Tensor& winners, const Tensor& places) {
    return Call(kernel, {pieces, rows, 1, at}, x, origins.value_or(x), winners, places, width,
                count, !origins);
  };
  if (pieces <= 1) return round(values, indices);
  const Temporary winners(x.device(), {rows, pieces * count}, x.dtype(), at);
  const Temporary places(x.device(), {rows, pieces * count}, indices.dtype(), at);
  return round(winners, places).followed_by(select_largest(winners, places, values, indices, at));
}

/// Merges each two neighbouring sorted runs of 2^bits. An element's new place is its own in its
/// run, plus the number of the other run's that go before it.
void merge_runs(View values, View indices, View new_values, View new_indices, Scalar<int> bits,
                bool descending) {
  const auto precedes = [&](const Tile& a, const Tile& b) {
    const Tile plainly = descending ? a > b : a < b;
    return is_float(a.dtype()) ? plainly || (isnan(b) && !isnan(a)) : plainly;
  };
  const Tile row = bid(1), place = bid(0) * merged + arange(merged), run = 1 << bits;
  const Tile x = load(values, {row, bid(0)}, {merged}), other = (bid(0) * merged & -run) ^ run;
  Tile count = zeros({merged}, i32);
  for (const Tile bit : range(bits, -1, -1)) {
    const Tile tried = count + (1 << bit), last = other + tried - 1,
               y = gather(values, {row, last});
    const Tile goes_first = where(other < place, !precedes(x, y), precedes(y, x));
    count = where(tried <= run && last < values.shape(1) && goes_first, tried, count);
  }
  const Tile to = where(place < values.shape(1), (place & ~run) + count, -1);
  scatter(new_values, {row, to}, x);
  scatter(new_indices, {row, to}, load(indices, {row, bid(0)}, {merged}));
}

} // namespace

Call argmax(const Tensor& x, const Tensor& out, Location at) {
  const Checks check("argmax", at);
  check.that(x.size() > 0, "x has no elements");
  check.that(out.size() == 1, "out must have one element");
  check.positions("out", out, x.size());
  return select_largest(x.reshape({1, x.size()}, at), {},
                        Temporary(x.device(), {1, 1}, x.dtype(), at), out.reshape({1, 1}), at);
}

Call row_topk(const Tensor& x, const Tensor& values, const Tensor& indices, Location at) {
  const Checks check("row_topk", at);
  check.rank("x", x, 2);
  check.rank("values", values, 2);
  check.that(values.shape(1) <= std::min<int64_t>(x.shape(1), 4096),
             "values may have at most 4096 columns, and no more than x");
  check.shape("values", values, {x.shape(0), values.shape(1)});
  check.dtype("values", values, x.dtype());
  check.shape("indices", indices, values.shape());
  check.positions("indices", indices, x.shape(1));
  return select_largest(x, {}, values, indices, at);
}

Call row_sort(const Tensor& x, const Tensor& values, const Tensor& indices, bool descending,
              Location at) {
  static const Kernel kernel("row_sort", [](View x, View values, View indices, int64_t rows,
                                            int64_t width, bool descending) {
    const Tile unsorted = load(x, {bid(1), bid(0)}, {rows, width}, last_in_order(x, descending));
    const Tile order = argsort(unsorted, 1, {descending});
    store(values, {bid(1), bid(0)}, take_along(unsorted, order, 1));
    store(indices, {bid(1), bid(0)}, bid(0) * width + order);
  });
  static const Kernel merge("merge_runs", merge_runs);

  const Checks check("row_sort", at);
  const int64_t whole = covering(check.row_width("x", x)),
                width = std::min<int64_t>(whole, 1 << sorted_bits), rows = cdiv(1024, width);
  check.shape("values", values, x.shape());
  check.dtype("values", values, x.dtype());
  check.shape("indices", indices, x.shape());
  check.positions("indices", indices, whole);

  const auto runs_of = [&](int64_t length, const Tensor& out) -> Tensor {
    return length == whole ? out : Temporary(x.device(), x.shape(), out.dtype(), at);
  };
  Tensor sorted = runs_of(width, values), places = runs_of(width, indices);
  Call call(kernel, {cdiv(x.shape(1), width), cdiv(x.shape(0), rows), 1, at}, x, sorted, places,
            rows, width, descending);
  for (int bits = sorted_bits; 1 << bits < whole; ++bits) {
    const Tensor longer = runs_of(2 << bits, values), their_places = runs_of(2 << bits, indices);
    call = call.followed_by(Call(merge, {cdiv(x.shape(1), merged), x.shape(0), 1, at}, sorted,
                                 places, longer, their_places, bits, descending));
    sorted = longer;
    places = their_places;
  }
  return call;
}

} // namespace tilejit::kernels
