// Defining, launching and inspecting kernels.
#pragma once

#include "tilejit/options.h"
#include "tilejit/report.h"
#include "tilejit/tensor.h"
#include "tilejit/tile.h"

#include <array>
#include <span>
#include <utility>

#pragma GCC visibility push(default)
namespace tilejit {

/// The number of logical blocks along up to three axes.
struct Grid {
  template <class X, class Y = int, class Z = int>
  requires(std::is_integral_v<X>&& std::is_integral_v<Y>&& std::is_integral_v<Z>)
      Grid(X x, Y y = 1, Z z = 1, Location at = Location::here())
      : size{static_cast<std::int64_t>(x), static_cast<std::int64_t>(y),
             static_cast<std::int64_t>(z)},
        at(at) {}

  std::array<std::int64_t, 3> size;
  Location at;
};

/// What to compile for: "sm_90a", or `{"sm_90a", grid}`. The grid is taken as large if not given.
struct Target {
  Target(const char* arch, Location at = Location::here()) : arch(arch), at(at) {}
  Target(std::string arch, Location at = Location::here()) : arch(std::move(arch)), at(at) {}
  Target(std::string arch, Grid grid) : arch(std::move(arch)), grid(grid), at(grid.at) {}

  std::string arch;
  std::optional<Grid> grid;
  Location at;
};

namespace detail {
struct List;
}

/// Tensors of one device, type and rank, as one argument. Making it sends a table of them to the
/// device and waits, so keep it for many launches. It keeps the tensors alive.
class TensorList {
public:
  explicit TensorList(std::vector<Tensor> tensors, Location at = Location::here());
  const std::vector<Tensor>& tensors() const;

private:
  friend class Argument;
  detail::Shared<const detail::List> list_;
};

/// One argument of a launch. It must not outlive a tensor variable that it is made from.
class Argument {
public:
  Argument(const Tensor& tensor) : tensor_(&tensor) {}
  Argument(const Tensor&& tensor)
      : kept_(std::make_shared<const Tensor>(tensor)), tensor_(kept_.get()) {}
  Argument(const TensorList& list) : list_(list.list_) {}
  Argument(std::nullopt_t) : is_absent_(true) {}
  template <std::derived_from<Tensor> T>
  Argument(const std::optional<T>& tensor)
      : Argument(tensor ? Argument(static_cast<const Tensor&&>(*tensor)) : Argument(std::nullopt)) {
  }
  template <detail::Number T> Argument(T value) : value_(value) {}
  template <class T>
  requires std::is_enum_v<T> Argument(T value)
      : value_(static_cast<std::underlying_type_t<T>>(value)), is_dtype_(std::is_same_v<T, DType>) {
  }

private:
  friend detail::Access;
  detail::Shared<const Tensor> kept_;
  const Tensor* tensor_ = nullptr;
  detail::Shared<const detail::List> list_;
  detail::Literal value_;
  bool is_dtype_ = false, is_absent_ = false;
};

namespace detail {

struct Compilation;
class KernelState;

struct Parameter {
  enum class Kind : std::uint8_t { view, scalar, constant, dtype, list } kind;
  DType dtype = i64;
  bool is_optional = false;
};

/// What a parameter stands for while its kernel is traced.
View traced_view(int position);
std::optional<View> traced_optional_view(int position);
Views traced_views(int position);
double traced_float(int position);
Tile traced_scalar(int position);
std::uint64_t traced_constant(int position);

template <class T> struct ParameterTraits {
  static_assert(std::is_integral_v<T> || std::is_enum_v<T> || std::is_floating_point_v<T>,
                "a kernel parameter is a tj::View, an optional one, tj::Views, a tj::Scalar<T>, "
                "a number or an enum");
  using Value = typename std::conditional_t<std::is_enum_v<T>, std::underlying_type<T>,
                                            std::type_identity<T>>::type;
  static constexpr Parameter parameter{std::is_same_v<T, DType> ? Parameter::Kind::dtype
                                                                : Parameter::Kind::constant,
                                       dtype_of<Value>()};
  static T traced(int position) {
    if constexpr (std::is_floating_point_v<T>)
      return static_cast<T>(traced_float(position));
    else
      return static_cast<T>(traced_constant(position));
  }
};

template <> struct ParameterTraits<View> {
  static constexpr Parameter parameter{Parameter::Kind::view};
  static View traced(int position) { return traced_view(position); }
};

template <> struct ParameterTraits<std::optional<View>> {
  static constexpr Parameter parameter{Parameter::Kind::view, i64, true};
  static std::optional<View> traced(int position) { return traced_optional_view(position); }
};

template <> struct ParameterTraits<Views> {
  static constexpr Parameter parameter{Parameter::Kind::list};
  static Views traced(int position) { return traced_views(position); }
};

template <class T> struct ParameterTraits<Scalar<T>> {
  static constexpr Parameter parameter{Parameter::Kind::scalar, dtype_of<T>()};
  static Scalar<T> traced(int position) { return Scalar<T>(traced_scalar(position)); }
};

/// A kernel's body with its parameter types erased.
struct Definition {
  std::vector<Parameter> parameters;
  std::function<void()> trace;

  template <class... P>
  explicit Definition(std::function<void(P...)> body)
      : Definition(std::move(body), std::index_sequence_for<P...>()) {}

  template <class... P, std::size_t... I>
  Definition(std::function<void(P...)> body, std::index_sequence<I...>)
      : parameters{ParameterTraits<std::remove_cvref_t<P>>::parameter...},
        trace([body = std::move(body)] {
          body(ParameterTraits<std::remove_cvref_t<P>>::traced(I)...);
        }) {}
};

} // namespace detail

/// One variant of a kernel, to look at. Only `ptx`, `cubin` and `report` need NVRTC.
class CompiledKernel {
public:
  std::string ir() const;
  std::string cuda() const;
  std::string ptx() const;
  std::string cubin() const;
  Report report() const;

private:
  friend class Call;
  friend class Kernel;
  friend detail::Access;
  explicit CompiledKernel(std::shared_ptr<detail::Compilation> compilation)
      : compilation_(std::move(compilation)) {}
  detail::Shared<detail::Compilation> compilation_;
};

/// A tile program. It is traced and compiled once for each class of arguments; copies share those
/// variants, and any thread may launch.
class Kernel {
public:
  template <class Body>
  Kernel(std::string name, Body body, KernelOptions options = {}, Location at = Location::here())
      : Kernel(std::move(name), detail::Definition(std::function(std::move(body))), options, at) {}

  /// Enqueues the kernel on `stream`. The interpreter runs it before returning.
  template <class... Args>
  void launch(const Stream& stream, const Grid& grid, const Args&... args) const {
    launch_list(stream, grid, std::array<Argument, sizeof...(Args)>{args...});
  }
  void launch_list(const Stream& stream, const Grid& grid, std::span<const Argument> args) const;

  /// Compiles the variant that these arguments select. Needs no GPU.
  template <class... Args> CompiledKernel compile(const Target& target, const Args&... args) const {
    return compile_list(target, std::array<Argument, sizeof...(Args)>{args...});
  }
  CompiledKernel compile_list(const Target& target, std::span<const Argument> args) const;

  /// The same program under other options, with variants of its own. Asking again gives the same.
  Kernel with(KernelOptions options, Location at = Location::here()) const;
  const std::string& name() const;

private:
  friend detail::Access;
  Kernel(std::string name, detail::Definition definition, KernelOptions options, Location at);
  detail::Shared<detail::KernelState> state_;
};

} // namespace tilejit
#pragma GCC visibility pop
