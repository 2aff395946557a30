#include "fuzz/generators/operands.h"

#include <numeric>

namespace fuzz {
namespace {

using tj::DType;
using tj::Shape;
using tj::Tensor;

/// Bytes use all their bits, so that a wrong sign shows. Hopper keeps only some 13 bits of an fp8
/// sum.
Values values_for(DType dtype) {
  return dtype == tj::u8 ? Values{0, 255} : dtype == tj::i8 ? Values{-128, 127} : Values{-2, 2};
}

Piece<tj::LoadOptions> options(int padding, const std::vector<int>& order = {},
                               const Shape& step = {}) {
  return {fmt::format("{{{}, {{{}}}, {}}}", padding, fmt::join(order, ", "), text_of(step)),
          [=](Frame&) {
            return tj::LoadOptions{padding, order, step};
          }};
}

} // namespace

Term row(int64_t size) { return reshaped(CALL(arange, size), {1, size}); }
Term column(int64_t size) { return reshaped(CALL(arange, size), {size, 1}); }

Term load(const ViewTerm& view, const Terms& index, const Shape& shape, int padding) {
  return padding ? CALL(load, view, index, shape, options(padding))
                 : CALL(load, view, index, shape);
}

Tensor Operands::filled(const Shape& shape, DType dtype, Values values) {
  if (!recipe_.has_data) return Tensor::empty(on_, shape, dtype);
  std::vector<int> numbers(
      std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>()));
  Dice dice = choose_.dice(fmt::format("data {}", arguments.size()));
  for (int i = 0; i < std::ssize(numbers); ++i) {
    numbers[i] =
        values.is_permutation ? i : values.low + dice.below(int64_t{values.high} - values.low + 1);
    if (values.is_permutation) std::swap(numbers[i], numbers[dice.below(i + 1)]);
  }
  return Tensor::from_host(on_, numbers, shape, dtype);
}

ViewTerm Operands::pass(const Tensor& tensor, const std::string& remark) {
  const size_t position = arguments.size();
  arguments.push_back(tensor);
  notes += fmt::format("// arg{}: {} {}, strides {}{}\n", position, text_of(tensor.dtype()),
                       text_of(tensor.shape()), text_of(tensor.strides()), remark);
  return {fmt::format("arg{}", position), [=](Frame& frame) { return frame.views.at(position); }};
}

ViewTerm Operands::input(const Shape& shape, DType dtype, Values values) {
  return pass(filled(shape, dtype, values));
}

ViewTerm Operands::output(int64_t rows, int64_t columns, DType dtype, bool folded) {
  const int64_t start = choose_.chance("unaligned output", 10),
                pitch = tj::cdiv(start + columns, 16) * 16;
  const Shape shape =
      folded ? Shape{recipe_.replicas * rows, pitch} : Shape{recipe_.replicas, rows, pitch};
  const Tensor whole =
      recipe_.replicas > 1 ? Tensor::empty(on_, shape, dtype) : filled(shape, dtype, {90, 99});
  outputs.push_back({fmt::format("arg{}", arguments.size()), whole});
  return pass(whole.slice(whole.rank() - 1, start, start + columns), start ? ", 1 element in" : "");
}

ViewTerm Operands::placed(Shape shape, DType dtype, Values values) {
  const std::string how = choose_.among("placement", 60 + plain_ / 3,
                                        {"aligned", "one element in", "4 bytes in", "odd pitch",
                                         "every other", "reversed", "by columns"});
  const int last = static_cast<int>(shape.size()) - 1;
  if (how == "by columns") std::swap(shape[last], shape[last - 1]);
  const int64_t step = how == "every other" ? 2 : 1,
                start = how == "one element in" ? 1
                        : how == "4 bytes in"   ? tj::cdiv(4, tj::size_of(dtype))
                                                : 0,
                stop = start + shape[last] * step;
  shape[last] = how == "odd pitch" ? stop | 1 : tj::cdiv(stop, 16) * 16;
  Tensor view = filled(shape, dtype, values).slice(last, start, stop, step);
  if (how == "reversed") view = view.slice(0, shape[0] - 1, -1, -1);
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (how == "by columns") std::swap(axes[last], axes[last - 1]);
  return pass(view.permute(axes), ", " + how);
}

Term Operands::factors(const Side& rows, const Side& columns, DType dtype) {
  const ViewTerm view = input({rows.extent, columns.extent}, dtype, {dtype == tj::u8 ? 0 : -1, 1});
  return load(view, {rows.index, columns.index},
              rows.size * columns.size == 1 ? Shape{} : Shape{rows.size, columns.size});
}

Term Operands::gather(const Side& rows, const Side& columns, DType dtype, Values values) {
  const std::string how =
      choose_.among("gather", 25, {"computed rows", "loaded rows", "pages", "masked"});
  const Term own = rows.start() + column(rows.size), along = columns.start() + row(columns.size);
  if (how == "pages") {
    const ViewTerm table = input({tj::cdiv(rows.extent, 4)}, tj::i32, {0, 8});
    const Terms at = {CALL(gather, table, Terms{own >> 2}), own & 3, along};
    return CALL(gather, placed({9, 4, columns.extent}, dtype, values), at);
  }
  const ViewTerm view = placed({rows.extent, columns.extent}, dtype, values);
  if (how == "computed rows")
    return CALL(gather, view, Terms{(own * 3 + 1) % (rows.extent + 1), along});
  const ViewTerm table = input({rows.extent}, tj::i32, {-1, static_cast<int>(rows.extent)});
  const Term picked = reshaped(load(table, {rows.index}, {rows.size}), {rows.size, 1});
  if (how == "loaded rows") return CALL(gather, view, Terms{picked, along});
  const Term mask = picked % 5 > 0;
  const Piece<tj::GatherOptions> masked = {"{" + mask.text + ", 1}", [=](Frame& frame) {
                                             return tj::GatherOptions{mask.trace(frame), 1};
                                           }};
  return CALL(gather, view, Terms{picked, along}, masked);
}

Term Operands::fetch(const Side& rows, const Side& columns, DType dtype, Values values) {
  const int64_t m = rows.size, n = columns.size;
  const Shape shape = {m, n}, extents = {rows.extent, columns.extent};
  const Terms index = {rows.index, columns.index};
  const std::string how = choose_.among(
      "fetch", plain_,
      {"load", "padded", "ordered", "by element", "sliced", "overlapping", "paged",
       only_if(m > 1, "window"), only_if(m > 1, "joined rows"), "joined columns", "one row",
       "one column", "gathered", "gathered", "gathered", "beside an output"});
  if (how == "gathered") return gather(rows, columns, dtype, values);
  if (how == "ordered")
    return CALL(load, placed({columns.extent, rows.extent}, dtype, values), index, shape,
                options(0, {1, 0}));
  if (how == "paged") {
    const Term page = load(input({rows.tiles(), columns.tiles()}, tj::i32, {0, 3}), index, {});
    const ViewTerm pages = placed({4, m, 2, columns.extent}, dtype, values);
    return reshaped(load(pages, {page, constant(0), constant(1), columns.index}, {1, m, 1, n}),
                    shape);
  }
  if (how == "window") { // as a convolution's, which hangs over the image's edge
    const int64_t high = std::gcd(m / 2, choose_.dice("window").pick({2, 8})), wide = m / high;
    const ViewTerm image = placed({rows.tiles() * high, wide + 1, columns.extent}, dtype, values);
    const Terms corner = {rows.index * high - 1, columns.index % 3 - 1, columns.start()};
    return reshaped(CALL(load_at, image, corner, Shape{high, wide, n}), shape);
  }
  if (how == "beside an output") {
    const int64_t pitch = tj::cdiv(columns.extent, 16) * 16;
    const Shape all = {recipe_.replicas, rows.extent, pitch + 16};
    const Tensor whole =
        recipe_.replicas > 1 ? Tensor::empty(on_, all, dtype) : filled(all, dtype, values);
    outputs.push_back({fmt::format("arg{}", arguments.size()), whole});
    neighbours.push_back(pass(whole.slice(2, pitch, pitch + 16)));
    const ViewTerm view = pass(whole.slice(2, 0, columns.extent), ", in the same rows as the last");
    return reshaped(load(view, {CALL(bid, 2), rows.index, columns.index}, {1, m, n}), shape);
  }

  const ViewTerm view = placed(extents, dtype, values);
  if (how == "by element") {
    const int offset = choose_.number("offset", 35, {16, 1, -16});
    return CALL(load_at, view, Terms{rows.start() + 1, columns.start() + offset}, shape);
  }
  if (how == "sliced") {
    const int axis = choose_.number("sliced axis", 50, {0, 1});
    const Term first = variable("one") * (axis ? 16 : 3) * (CALL(bid, 0) % 2);
    return load(slice(view, axis, first, first + (extents[axis] - extents[axis] / 4)), index,
                shape);
  }
  if (how == "overlapping") return CALL(load, view, index, shape, options(0, {}, {m, n / 2}));
  if (how == "one row") return CALL(broadcast_to, load(view, index, {1, n}), shape);
  if (how == "one column") return CALL(broadcast_to, load(view, index, {m, 1}), shape);
  if (how.starts_with("joined")) {
    const int axis = how == "joined columns";
    Shape half = shape;
    half[axis] /= 2;
    Terms first = index, second = index;
    first[axis] = index[axis] * 2 + 1;
    second[axis] = index[axis] * 2;
    return CALL(cat, load(view, first, half), load(view, second, half), axis);
  }
  return load(view, index, shape, how == "padded");
}

Term Operands::unpack(const Side& rows, const Side& columns, DType dtype) {
  const DType word = choose_.dtype("word", 50, {tj::i32, tj::u8});
  const int64_t each = 2 * tj::size_of(word), words = columns.size / each;
  const ViewTerm view = placed({rows.extent, tj::cdiv(columns.extent, each)}, word,
                               word == tj::u8 ? Values{0, 255} : Values{-(1 << 30), (1 << 30) - 1});
  const Term packed =
      reshaped(load(view, {rows.index, columns.index}, {rows.size, words}), {rows.size, words, 1});
  const int mask = is_fp8(dtype) ? 3 : 15;
  const Term fields =
      reshaped((packed >> cast(CALL(arange, each) * 4, word)) & mask, {rows.size, columns.size});
  return cast(cast(fields, tj::i32) - (mask + 1) / 2, dtype);
}

Term Operands::work_on(const Term& x, const Side& rows, const Side& columns, DType dtype) {
  const std::string how = choose_.among(
      "work", 30 + plain_ * 2 / 3,
      {"none", "scale rows", "scale columns", "scale by a scalar", "mask", "add a tile"});
  if (how == "none") return x;
  if (how == "mask")
    return CALL(where,
                (rows.start() + column(rows.size) + columns.start() + row(columns.size)) % 3 > 0, x,
                0);
  const auto side = [](const Side& whole, bool keeps) {
    return keeps ? whole : Side{1, whole.index, whole.tiles()};
  };
  const bool adds = how == "add a tile";
  const DType wide =
      choose_.chance("wide arithmetic", 40) ? (is_float(dtype) ? tj::f32 : tj::i32) : dtype;
  const Term y = factors(side(rows, adds || how == "scale rows"),
                         side(columns, adds || how == "scale columns"), wide);
  return cast(adds ? cast(x, wide) + y : cast(x, wide) * y, dtype);
}

Term Operands::operand(const std::string& name, const Side& rows, const Side& columns, DType dtype,
                       bool prefers_transpose) {
  const Choices::Scope scope(choose_, name);
  const bool transposed = choose_.chance("other order", 25) != prefers_transpose && rows.size > 1;
  const Side &outer = transposed ? columns : rows, &inner = transposed ? rows : columns;
  const std::string source = choose_.among(
      "source", 40 + plain_ / 2, {"as stored", "cast", only_if(inner.size % 8 == 0, "unpacked")});
  const DType stored =
      source != "cast" ? dtype
      : is_float(dtype)
          ? choose_.dtype("cast from", 25, {tj::i8, tj::f8e4m3, tj::f16, tj::bf16, tj::f32})
          : tj::i16;
  Term x = source == "unpacked" ? unpack(outer, inner, dtype)
                                : fetch(outer, inner, stored, values_for(dtype));
  x = work_on(stored == dtype ? x : cast(x, dtype), outer, inner, dtype);
  bytes += rows.size * columns.size * std::max(tj::size_of(dtype), tj::size_of(stored));
  return script_.let(name, transposed ? CALL(transpose, x) : x);
}

} // namespace fuzz
