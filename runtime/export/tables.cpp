#include "export/tables.h"

#include "export/c_files.h"
#include "parameters.h"

#include <fmt/ranges.h>

namespace tilejit::runtime {
namespace {

std::string input_in_c(const ir::Input& input, const std::string& more = "") {
  static constexpr const char* kinds[] = {"POINTER", "EXTENT", "STRIDE", "SCALAR", "GRID"};
  return fmt::format("{{.kind = TJ_{}, .argument = {}, .axis = {}{}}}",
                     kinds[static_cast<int>(input.kind)], input.argument, input.axis, more);
}

std::string parameter_in_c(const codegen::KernelParameter& parameter, Variant& variant) {
  if (parameter.tensor_map < 0) return input_in_c(parameter.input);
  const codegen::TensorMapPlan& map = variant.lowered().config.tensor_maps[parameter.tensor_map];
  const DType dtype = variant.request().facts.arguments[map.argument].dtype;
  return fmt::format(
      "{{.kind = TJ_MAP, .argument = {}, .map_axes = {{{}}}, .box = {{{}}}, .swizzle = {}, "
      ".sliced = {}, .type = {}}}",
      map.argument, fmt::join(map.axes, ", "), fmt::join(map.box, ", "), map.swizzle, map.sliced,
      int{type_of(map, dtype)});
}

std::string facts_in_c(Variant& variant, int position) {
  using Kind = detail::Parameter::Kind;
  const codegen::Facts& all = variant.request().facts;
  const codegen::ArgumentFacts& facts = all.arguments[position];
  if (facts.kind == Kind::scalar) return "{.is_constant = false}";
  if (facts.kind == Kind::list)
    fail(variant.function().at, "a kernel that takes a TensorList cannot be exported");
  if (facts.kind != Kind::view)
    return fmt::format("{{.is_constant = true, .constant = (int64_t){:#x}u}}",
                       ir::is_float(facts.dtype) ? facts.bits
                                                 : ir::convert(facts.bits, facts.dtype, i64));

  // Tensors that are only read may overlap as they like.
  uint64_t apart_from = 0;
  for (int other = 0; other < position; ++other)
    if (all.arguments[other].kind == Kind::view && !all.may_overlap(position, other) &&
        (variant.writes(position) || variant.writes(other)))
      apart_from |= uint64_t{1} << other;
  bool is_written = false;
  for (int other = 0; other < count_of(all.arguments); ++other)
    is_written |= all.may_overlap(position, other) && variant.writes(other);
  const bool has_map =
      llvm::any_of(variant.lowered().config.tensor_maps,
                   [&](const codegen::TensorMapPlan& map) { return map.argument == position; });
  const auto each_axis = [&](const auto& divisors) {
    const std::vector<int> used(divisors.begin(), divisors.begin() + std::max<int>(facts.rank, 1));
    return fmt::format("{{{}}}", fmt::join(used, ", "));
  };
  const int64_t widest = int64_t{1} << 56;
  return fmt::format(
      "{{.dtype = {}, .rank = {}, .element_bytes = {}, .alignment = {},\n"
      "   .extent_divisors = {}, .stride_divisors = {}, .most_extent = {}, .most_stride = {},\n"
      "   .needs_tensor_map = {}, .may_overlap_itself = {}, .apart_from = {:#x}, .same_as = {}}}",
      dtype_in_c(facts.dtype), facts.rank, size_of(facts.dtype), facts.alignment,
      each_axis(facts.extent_divisor), each_axis(facts.stride_divisor),
      facts.extent_type == i32 ? INT32_MAX : widest, facts.stride_type == i32 ? INT32_MAX : widest,
      has_map, !is_written || facts.flags & codegen::ArgumentFacts::overlaps_itself, apart_from,
      is_written ? facts.same_as : position);
}

std::string image_in_c(const Binary& binary) {
  const std::string& image = binary.cubin.empty() ? binary.ptx : binary.cubin;
  std::string text;
  for (size_t i = 0; i < image.size(); ++i)
    text += fmt::format("{}{},", i % 24 ? "" : "\n  ", static_cast<unsigned char>(image[i]));
  return text + "0"; // PTX must end in one
}

std::string grid_in_c(const codegen::GridPlan& grid, const codegen::GridFacts& facts) {
  std::array<int, 3> most = {};
  std::array<int, 3> written = {1, 1, 1}, chosen = written;
  for (int axis = 0; axis < 3; ++axis) {
    if (const auto& along = grid.retiled[axis])
      std::tie(written[axis], chosen[axis]) = std::pair(along->scale, along->extent);
    most[axis] = facts.axis_bits[axis] ? INT32_MAX / written[axis] : 1;
  }
  std::string text =
      fmt::format(".most_grid = {{{}}}, .pack = {{{}}}, .parts = {}, .cluster = {}, .waves = {}",
                  fmt::join(most, ", "), fmt::join(grid.pack, ", "), grid.parts, grid.cluster,
                  grid.persistent ? grid.waves : 0);
  text += fmt::format(",\n   .written_tile = {{{}}}, .chosen_tile = {{{}}}",
                      fmt::join(written, ", "), fmt::join(chosen, ", "));
  if (grid.overhang)
    text += fmt::format(",\n   .overhang = {}, .overhang_elements = {}, .overhang_parts = {}",
                        input_in_c(grid.overhang->extent), grid.overhang->elements,
                        grid.overhang->parts);
  return text;
}

} // namespace

VariantText variant_in_c(Variant& variant, int number) {
  const codegen::Lowered& lowered = variant.lowered();
  const codegen::LaunchConfig& config = lowered.config;
  const auto& [target, options, all, tiling, scan] = variant.request();
  std::string facts, parameters, assumptions;
  for (int i = 0; i < count_of(all.arguments); ++i)
    facts += fmt::format("  {},\n", facts_in_c(variant, i));
  for (const codegen::KernelParameter& parameter : config.parameters)
    parameters += fmt::format("  {},\n", parameter_in_c(parameter, variant));
  for (const auto& [input, op] : variant.assumptions())
    assumptions +=
        fmt::format("  {},\n", input_in_c(input, fmt::format(", .divisor = {}, .is_unsigned = {}",
                                                             op->get<ir::Divisor>().value,
                                                             op->result()->type.dtype == u64)));

  return {
      fmt::format("\n// Variant {0}: {1} for {2}.\n"
                  "static const tj_facts tj_facts{0}[] = {{\n{3}  {{0}}}};\n"
                  "static const tj_input tj_parameters{0}[] = {{\n{4}  {{.kind = TJ_END}}}};\n"
                  "static const tj_input tj_assumptions{0}[] = {{\n{5}  {{.kind = TJ_END}}}};\n"
                  "_Alignas(64) static const unsigned char tj_image{0}[] = {{{6}}};\n",
                  number, lowered.symbol, target.name, facts, parameters, assumptions,
                  image_in_c(variant.binary())),
      fmt::format("  {{.sm = {1}, .needs_this_sm = {2}, .image = tj_image{0}, .symbol = \"{3}\", "
                  ".threads = {4}, .shared_bytes = {5},\n"
                  "   .facts = tj_facts{0}, .parameters = tj_parameters{0}, .assumptions = "
                  "tj_assumptions{0},\n"
                  "   {6}}},\n",
                  number, codegen::Target::named(target.name).capability,
                  lowered.arch.back() == 'a', lowered.symbol, config.threads, config.shared_bytes,
                  grid_in_c(config.grid, all.grid))};
}

} // namespace tilejit::runtime
