// The escape hatch: an elementwise function written in CUDA C++.
#pragma once

#include "tilejit/tile.h"

#include <functional>
#include <string>
#include <utility>

#pragma GCC visibility push(default)
namespace tilejit {
namespace detail {

struct ForeignFunction {
  std::string body;
  DType result;
  std::vector<DType> parameters;
  std::function<Literal(const Literal*)> on_host;
};

Tile call(const ForeignFunction& function, const std::vector<Operand>& arguments);

template <Number T> T literal_as(Literal value) {
  if constexpr (std::is_floating_point_v<T>)
    return static_cast<T>(__builtin_bit_cast(double, value.bits));
  else
    return static_cast<T>(value.bits);
}

template <class> using OperandFor = const Operand&;

} // namespace detail

template <class Signature> class CudaFunction;

/// `body` is the body of a device function whose parameters are x0, x1, ...; the interpreter calls
/// `on_host` in its place. Neither may have side effects.
///
///     tj::CudaFunction<int(unsigned)> popcount("return __popc(x0);", std::popcount<unsigned>);
template <detail::Number Result, detail::Number... Parameters>
class CudaFunction<Result(Parameters...)> {
  static_assert(sizeof...(Parameters) > 0, "a CudaFunction needs at least one parameter");

public:
  CudaFunction(std::string body, std::function<Result(Parameters...)> on_host)
      : function_{std::move(body),
                  detail::dtype_of<Result>(),
                  {detail::dtype_of<Parameters>()...},
                  erase(std::move(on_host), std::index_sequence_for<Parameters...>())} {}

  [[nodiscard]] Tile operator()(detail::OperandFor<Parameters>... arguments) const {
    return detail::call(function_, {arguments...});
  }

private:
  template <std::size_t... I>
  static auto erase(std::function<Result(Parameters...)> on_host, std::index_sequence<I...>) {
    return [on_host = std::move(on_host)](const detail::Literal* x) -> detail::Literal {
      return on_host(detail::literal_as<Parameters>(x[I])...);
    };
  }

  detail::ForeignFunction function_;
};

} // namespace tilejit
#pragma GCC visibility pop
