// Checking and timing a kernel, as every example does.
#pragma once

#include "options.h"

#include <fmt/format.h>
#include <tilejit/kernels.h>

#include <algorithm>
#include <numeric>

namespace example {

namespace kernels = tj::kernels;
using Tensors = std::vector<tj::Tensor>;
using Floats = std::vector<float>;
/// Makes the call for a set of tensors, whose last is the output.
using MakeCall = std::function<kernels::Call(const Tensors&)>;

/// On the best device, uniform in [-1, 1).
tj::Tensor random(const tj::Shape& shape, tj::DType dtype);
int attribute(const std::string& name);

struct Work {
  double bytes = 0;
  double flops = 0;
  bool on_tensor_cores = false;
};

/// The bytes of all the tensors, each moved once.
double bytes_of(const Tensors& tensors);
/// Fills the output with NaN, launches, and throws unless element i is near `expected(i)`.
void check(const MakeCall& make, const Tensors& tensors,
           const std::function<double(int64_t)>& expected, double tolerance);
void check(const std::function<void()>& launch, const tj::Tensor& out,
           const std::function<double(int64_t)>& expected, double tolerance);
/// Seconds a launch, over copies of the tensors that together outgrow the L2. Empty without a GPU.
std::optional<double> time(const MakeCall& make, const Tensors& tensors);
/// Time, rate and share of the roofline; or that there is no timing.
std::string speed(std::optional<double> seconds, const Work& work);

/// Checks and times one tile a block, and then as the compiler regroups it. Prints a line for each.
void run_both_ways(const std::string& label, const MakeCall& make, const Tensors& tensors,
                   const std::function<double(int64_t)>& expected, double tolerance,
                   const Work& work);

} // namespace example
