// Happens-before, as vector clocks. An agent is a thread, or a queue of asynchronous work that
// finishes in order.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

namespace simulated {

/// A moment in one agent's life. Times start at 1.
struct Stamp {
  int agent = 0;
  unsigned time = 1;
  bool operator==(const Stamp&) const = default;
};

struct Clock {
  std::vector<unsigned> times;

  bool covers(Stamp stamp) const {
    return stamp.agent < std::ssize(times) && stamp.time <= times[stamp.agent];
  }
  void add(Stamp stamp) {
    if (stamp.agent >= std::ssize(times)) times.resize(stamp.agent + 1);
    times[stamp.agent] = std::max(times[stamp.agent], stamp.time);
  }
  void add(const Clock& other) {
    if (other.times.size() > times.size()) times.resize(other.times.size());
    for (size_t i = 0; i < other.times.size(); ++i) times[i] = std::max(times[i], other.times[i]);
  }
};

/// What is known to be done, and how much of that has since passed a proxy fence. Threads that know
/// the same share their clocks.
struct Knowledge {
  std::shared_ptr<const Clock> done = std::make_shared<Clock>(), fenced = done;
  bool operator==(const Knowledge&) const = default;
};

/// One thread's view of the past.
struct Observer {
  Stamp now;
  unsigned last_fence = 0;
  Knowledge known = {};

  bool follows(Stamp earlier) const {
    return earlier.agent == now.agent || known.done->covers(earlier);
  }
  bool follows_fence_after(Stamp earlier) const {
    return (earlier.agent == now.agent && earlier.time <= last_fence) ||
           known.fenced->covers(earlier);
  }
  /// A fence serves every access that happens before it, whichever thread made it.
  void fence() {
    last_fence = now.time++;
    known.fenced = known.done;
  }
};

/// What those who arrive at a barrier hand to those who wait there.
class Handover {
public:
  void add(Stamp finished) { done_.add(finished); }
  void add(const Knowledge& known) {
    if (known == latest_) return;
    latest_ = known;
    done_.add(*known.done);
    fenced_.add(*known.fenced);
  }
  void release(Observer& from) {
    add(from.known);
    done_.add(from.now);
    fenced_.add({from.now.agent, from.last_fence});
    ++from.now.time;
  }
  Knowledge total() const {
    return {std::make_shared<Clock>(done_), std::make_shared<Clock>(fenced_)};
  }

private:
  Clock done_, fenced_;
  Knowledge latest_;
};

} // namespace simulated
