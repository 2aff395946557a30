// All that some ops and values need: the backward slice, through data and control flow.
#pragma once

#include "common.h"

namespace tilejit::codegen {

class Slice {
public:
  void add(const Op& op);
  void add(ArrayRef<Value*> values);

  bool contains(const Op& op) const { return nodes_.contains(&op); }
  bool contains(const Value* value) const { return nodes_.contains(value); }

private:
  void need(const Op& op);
  void need(ArrayRef<Value*> values);
  void follow_pending();

  DenseSet<const void*> nodes_;
  Values pending_;
};

} // namespace tilejit::codegen
