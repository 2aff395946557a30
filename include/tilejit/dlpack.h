// Sharing tensors with other libraries through DLPack, with no copy.
#pragma once

#include "tilejit/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)
namespace tilejit {

/// Takes ownership: the deleter runs when the last tensor that shares the memory goes. If this
/// throws, the caller is still the owner. What its producer marked read-only stays so.
Tensor from_dlpack(DLManagedTensor* managed, Location at = Location::here());
Tensor from_dlpack(DLManagedTensorVersioned* managed, Location at = Location::here());

/// The result keeps the memory alive until its deleter is called.
DLManagedTensor* to_dlpack(const Tensor& tensor, Location at = Location::here());
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor);

} // namespace tilejit
#pragma GCC visibility pop
