#include "host/shadow.h"

#include <fmt/format.h>

namespace simulated {
namespace {

bool is_async(Access access) {
  return access == Access::wgmma || access == Access::tma_store || access == Access::tma_load;
}

/// Waiting for asynchronous work includes a fence, so only the other direction needs one.
bool may_follow(const Event& earlier, const Event& later, const Observer& by) {
  return is_async(later.access) && !is_async(earlier.access) ? by.follows_fence_after(earlier.stamp)
                                                             : by.follows(earlier.stamp);
}

std::string fault(unsigned offset, const Event& earlier, const Event& later, const Observer& by) {
  static constexpr const char* names[] = {"an atomic", "a read",        "a wgmma",    "a TMA store",
                                          "a write",   "mbarrier.init", "a cp.async", "a TMA load"};
  const bool is_ordered = by.follows(earlier.stamp);
  return fmt::format("{} at shared + {}: {} by thread {} follows {} by thread {} {}",
                     is_ordered ? "a missing proxy fence" : "a race in shared memory", offset,
                     names[static_cast<int>(later.access)], later.thread,
                     names[static_cast<int>(earlier.access)], earlier.thread,
                     is_ordered ? "that was not fenced" : "with no barrier or wait between them");
}

} // namespace

std::string Shadow::record(unsigned offset, int bytes, Event event, const Observer& by) {
  const bool writes = event.access >= Access::write;
  for (unsigned at = offset, end = offset + bytes; at < end;) {
    const Cell old = cells_[at];
    if (old.write && !may_follow(events_[old.write], event, by))
      return fault(at, events_[old.write], event, by);
    const bool changes_kind =
        (event.access == Access::atomic) != (events_[old.read].access == Access::atomic);
    for (unsigned read = writes || changes_kind ? old.read : 0; read;
         read = events_[read].earlier_read)
      if (!may_follow(events_[read], event, by)) return fault(at, events_[read], event, by);

    // Whatever follows an agent's new read follows its older one too.
    const Event& newest = events_[old.read];
    if (!writes)
      event.earlier_read = newest.stamp.agent == event.stamp.agent ? newest.earlier_read : old.read;
    if (events_.size() == 1 || events_.back() != event) events_.push_back(event);
    const auto place = static_cast<unsigned>(events_.size() - 1);
    for (; at < end && cells_[at] == old; ++at)
      cells_[at] = writes ? Cell{place, 0} : Cell{old.write, place};
  }
  return {};
}

std::string Shadow::use_barrier(unsigned offset, const Event& event, const Observer& by) const {
  const Event& init = events_[cells_[offset].write];
  if (init.access != Access::barrier_init || cells_[offset + 7].write != cells_[offset].write)
    return fmt::format("the mbarrier at shared + {} was overwritten or never initialised", offset);
  return may_follow(init, event, by) ? "" : fault(offset, init, event, by);
}

} // namespace simulated
