// A kernel specialised for one set of facts. Each stage is made when first asked for.
#pragma once

#include "arguments.h"
#include "compiler.h"
#include "lower.h"

#include <mutex>

namespace tilejit::runtime {

class Variant {
public:
  Variant(const std::string& name, Location at, const std::function<void()>& body,
          codegen::Request request);

  /// The same program under another tiling.
  Variant(const Variant& written, codegen::Request request)
      : function_(written.function_), request_(std::move(request)),
        assumptions_(written.assumptions_), written_(written.written_) {}

  /// As traced, with the facts. The interpreter runs this, untouched by any pass.
  const ir::Function& function() const { return *function_; }
  const KernelOptions& options() const { return request_.options; }
  const codegen::Request& request() const { return request_; }
  /// The program as written, simplified, for reading.
  std::string ir() const;
  const codegen::Lowered& lowered();
  const Binary& binary();
  /// The IR after each pass.
  std::string passes() const;

  bool writes(int argument) const { return written_ >> argument & 1; }

  /// Checks what the kernel assumes of its arguments, and that it may write those that it does.
  void check(const Launch& launch) const;

  struct Assumption {
    ir::Input input;
    const ir::Op* op;
  };
  ArrayRef<Assumption> assumptions() const { return assumptions_; }

private:
  std::shared_ptr<ir::Function> function_;
  codegen::Request request_;
  std::vector<Assumption> assumptions_;
  uint64_t written_ = 0;
  std::recursive_mutex mutex_;
  std::optional<codegen::Lowered> lowered_;
  const Binary* binary_ = nullptr;
};

} // namespace tilejit::runtime
