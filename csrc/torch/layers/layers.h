// What the layers' kernels share. They join the switch's table when `layers` is asked for.
#pragma once

#include "../kernels.h"
#include "../switch/row.h"

namespace vsum::aten::layers {

using at::Tensor;

// An optional argument, as a pointer that is null if it was not given.
class Optional {
 public:
  Optional() = default;
  Optional(const std::optional<Tensor> &tensor) : tensor_(given(tensor)) {}
  Optional(const Tensor &tensor) : tensor_(tensor.defined() ? &tensor : nullptr) {}

  operator const Tensor *() const {
    return tensor_;
  }

  const Tensor *operator->() const {
    return tensor_;
  }

 private:
  const Tensor *tensor_ = nullptr;
};

// Why a call keeps torch's rounding. Each is warned of once; table.cpp has the words.
enum class Reason { kTypes, kRecurrent, kFused, kSynchronized, kSlowCard };

void warn_once(std::string_view op, Reason reason);

// torch's kernel comes first, so a call that torch rejects gets torch's error and no warning.
template <class Result>
Result refuse(const Call<Result> &call, const Tensor &x) {
  Result result = call.torchs();
  if (!is_exact_already(x.scalar_type()) && x.numel()) warn_once(call.op, Reason::kTypes);
  return result;
}

inline bool is_like(const Tensor &other, const Tensor &x) {
  return other.scalar_type() == x.scalar_type() && other.device() == x.device();
}

// The type that the steps of a formula have.
inline at::ScalarType wide_type(const Tensor &x) {
  return x.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

// Whether the call has no `out`, or one that can take a result of this type on x's device.
inline bool may_write(const TensorCall &call, const Tensor &x, at::ScalarType type) {
  return !call.out || (call.out->scalar_type() == type && call.out->device() == x.device());
}

// Returns the result, or `out` with its values.
Tensor deliver(const TensorCall &call, const Tensor &result);

inline Row only_on(at::DeviceType device, Row row) {
  row.on_device[device == at::kCPU] = false;
  return row;
}

// The rows of the files of these names.
std::vector<Row> product_rows();
std::vector<Row> formula_rows();

}  // namespace vsum::aten::layers
