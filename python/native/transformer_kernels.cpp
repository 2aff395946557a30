// The functions of <tilejit/transformer.h>, with their structs' fields as parameters.
#include "define.h"

#include <nanobind/stl/variant.h>

namespace tilejit::python {
namespace {

using Corner = std::variant<bool, std::string>;
using Scale = std::optional<float>;

ready::Causal causal_from(const Corner& corner) {
  if (corner == Corner(false)) return ready::Causal::none;
  if (corner == Corner(true) || corner == Corner("top_left")) return ready::Causal::top_left;
  if (corner == Corner("bottom_right")) return ready::Causal::bottom_right;
  throw Error(R"(attention: causal must be a bool, "top_left" or "bottom_right")");
}

std::optional<ready::Ragged> ragged_from(Maybe query_starts, Maybe key_starts) {
  if (!query_starts != !key_starts)
    throw Error("attention: give both query_starts and key_starts, or neither");
  if (!query_starts) return std::nullopt;
  return ready::Ragged{*query_starts, *key_starts};
}

std::optional<Packed> packed_from(const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  for (const auto& [known, format] :
       {std::pair("i4", Packed::i4), {"u4", Packed::u4}, {"e2m1", Packed::e2m1}})
    if (*name == known) return format;
  throw Error(R"(quantized_linear: packed must be "i4", "u4", "e2m1" or None)");
}

} // namespace

void define_transformer_kernels(nb::module_ m) {
  const nb::arg q("q"), k("k"), v("v"), x("x"), out("out"), keys("keys"), values("values"),
      table("table"), lengths("lengths"), positions("positions"), angles("angles"), gate("gate"),
      up("up"), down("down"), scores("scores"), scales("scales"), chosen("chosen"),
      weights("weights");
  const auto causal = "causal"_a = false;
  const auto scale = "scale"_a = nb::none();
  const auto window = "window"_a = 0;
  const auto soft_cap = "soft_cap"_a = 0.0;
  const auto query_starts = "query_starts"_a = nb::none();
  const auto key_starts = "key_starts"_a = nb::none();
  const auto key_scale = "key_scale"_a = 1.0;
  const auto value_scale = "value_scale"_a = 1.0;
  const auto shares = "shares"_a = 0;
  const auto interleaved = "interleaved"_a = false;
  const auto group = "group"_a = 0;
  const auto renormalize = "renormalize"_a = true;
  // clang-format off
  define(m, "attention", +[](T q, T k, T v, T out, const Corner& causal, Scale scale, int64_t window,
                             float cap, Maybe qs, Maybe ks, Maybe lse) {
    return ready::attention(
        q, k, v, out, {causal_from(causal), scale, window, cap, ragged_from(qs, ks), lse}, nowhere);
  }, q, k, v, out, causal, scale, window, soft_cap, query_starts, key_starts, "lse"_a = nb::none());
  define(m, "attention_backward", +[](T q, T k, T v, T out, T lse, T dy, T dq, T dk, T dv,
                                      const Corner& causal, Scale scale, int64_t window, float cap,
                                      Maybe qs, Maybe ks, bool repeats) {
    return ready::attention_backward(
        q, k, v, out, dy, dq, dk, dv,
        {causal_from(causal), scale, window, cap, ragged_from(qs, ks), lse, repeats}, nowhere);
  }, q, k, v, out, "lse"_a, "grad_out"_a, "grad_q"_a, "grad_k"_a, "grad_v"_a, causal, scale, window,
     soft_cap, query_starts, key_starts, "deterministic"_a = false);
  define(m, "paged_decode", +[](T q, T keys, T values, T table, T lengths, T out, Scale scale,
                                int64_t window, float cap, int64_t shares, float ks, float vs) {
    return ready::paged_decode(q, {keys, values, ks, vs}, table, lengths, out,
                               {scale, window, cap, shares}, nowhere);
  }, q, keys, values, table, lengths, out, scale, window, soft_cap, shares, key_scale, value_scale);
  define(m, "latent_decode", +[](T q, T cache, T table, T lengths, T out, Scale scale,
                                 int64_t window, float cap, int64_t shares) {
    return ready::latent_decode(q, cache, table, lengths, out, {scale, window, cap, shares}, nowhere);
  }, q, "cache"_a, table, lengths, out, scale, window, soft_cap, shares);

  define(m, "rope", +[](T q, T k, T positions, T angles, bool interleaved) {
    return ready::rope(q, k, positions, angles, {interleaved}, nowhere);
  }, q, k, positions, angles, interleaved);
  define(m, "rope_and_cache", +[](T q, T k, T v, T positions, T angles, T keys, T values, T slots,
                                  bool interleaved, float ks, float vs) {
    return ready::rope_and_cache(q, k, v, positions, angles, {keys, values, ks, vs}, slots,
                                 {interleaved}, nowhere);
  }, q, k, v, positions, angles, keys, values, "slots"_a, interleaved, key_scale, value_scale);
  define(m, "add_rms_norm", +[](T x, T residual, T weight, T out, float epsilon) {
    return ready::add_rms_norm(x, residual, weight, out, epsilon, nowhere);
  }, x, "residual"_a, "weight"_a, out, "epsilon"_a = 1e-5);
  define(m, "swiglu", +[](T gate, T up, T out) { return ready::swiglu(gate, up, out, nowhere); },
         gate, up, out);
  define(m, "embedding", +[](T table, T ids, T out) {
    return ready::embedding(table, ids, out, nowhere);
  }, table, "ids"_a, out);

  define(m, "quantize", +[](T x, T out, T scales, int64_t group) {
    return ready::quantize(x, out, scales, group, nowhere);
  }, x, out, scales, group);
  define(m, "quantized_linear", +[](T x, T w, T scales, T out,
                                    const std::optional<std::string>& packed, int64_t group,
                                    int64_t rows, Maybe zero_points, Maybe x_scales) {
    return ready::quantized_linear(
        x, w, scales, out, {packed_from(packed), group, rows, zero_points, x_scales}, nowhere);
  }, x, "w"_a, scales, out, "packed"_a = nb::none(), group, "rows"_a = 1,
     "zero_points"_a = nb::none(), "x_scales"_a = nb::none());

  define(m, "route", +[](T scores, T chosen, T weights, bool renormalize) {
    return ready::route(scores, chosen, weights, {renormalize}, nowhere);
  }, scores, chosen, weights, renormalize);
  define(m, "apply_experts", +[](T x, T gate, T up, T down, T chosen, T weights, T out) {
    return ready::apply_experts(x, {gate, up, down}, chosen, weights, out, nowhere);
  }, x, gate, up, down, chosen, weights, out);
  define(m, "mixture_of_experts", +[](T x, T gate, T up, T down, T scores, int64_t top, T out,
                                      bool renormalize) {
    return ready::mixture_of_experts(x, {gate, up, down}, scores, top, out, {renormalize}, nowhere);
  }, x, gate, up, down, scores, "top"_a, out, renormalize);
  // clang-format on
}

} // namespace tilejit::python
