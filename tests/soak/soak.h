// Runs programs many times beside other work, to find faults that only show now and then.
#pragma once

#include "fuzz/generators/trial.h"

namespace soak {

struct Options {
  std::string device = "gpu", only, without;
  int programs = 2000, launches = 100'000, seed = 0, max_sm = 0;
  int workers = 0, seconds = 0, patience = 60;
};

/// A trial that has not been launched, and the results that it should give.
struct Prepared {
  fuzz::Trial actual, expected;
  /// What each output holds before a launch: the bytes of one replica.
  std::vector<std::vector<std::uint8_t>> initial;
  double tolerance = 0;
};

struct Job {
  std::string name;
  int launches;
  std::function<Prepared(tj::Device)> prepare;
};

std::vector<Job> jobs_for(const Options& options);

/// The bytes of a contiguous tensor, as a matrix of `rows`.
tj::Tensor as_bytes(const tj::Tensor& whole, std::int64_t rows = 1);

/// Launches jobs, with a second stream kept busy.
class Runner {
public:
  Runner(tj::Device device, int max_sm);
  /// What was wrong with the results; empty if nothing was.
  std::string run(Prepared& job, int launches) const;

private:
  tj::Call check(const tj::Tensor& output, const tj::Tensor& first, const tj::Tensor& initial,
                 const tj::Tensor& differences, int launch) const;

  tj::Device device_;
  int max_sm_;
  tj::Stream own_, other_;
  std::vector<tj::Call> noise_;
};

/// `device`, but with `text` deleted from the CUDA of every kernel.
tj::Device without(tj::Device device, const std::string& text);

} // namespace soak
