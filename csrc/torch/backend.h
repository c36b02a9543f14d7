// The C ABI on each kind of device, for tensors that have been checked.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/view_as_real.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/FunctionRef.h>

#include <cstring>
#include <exception>
#include <mutex>

#include "dtypes.h"
#include "vsum_clip.h"
#include "vsum_fused.h"
#include "vsum_pool.h"

namespace vsum {

struct Backend {
  // at::empty, less its two trips through the dispatcher.
  at::Tensor (*empty)(at::IntArrayRef sizes, at::ScalarType type);
  void (*reduce)(at::Device device, const vsum_reduction &reduction);
  void (*clip)(at::Device device, const vsum_clip &job);
  // Held while a state that threads may share is read or written.
  std::mutex &(*state_mutex)(at::Device device);
  // Both are states of one type on this device.
  void (*copy_state)(const at::Tensor &to, const at::Tensor &from);
  // Whether work is being recorded in a graph instead of run.
  bool (*is_capturing)(at::Device device);
};

namespace cpu {
extern VSUM_API const Backend kBackend;
// Calls the library with torch's allocator and threads.
VSUM_API vsum_status
call(c10::function_ref<vsum_status(const vsum_memory *, const vsum_threads *)> entry);
}  // namespace cpu
namespace cuda {
extern VSUM_API const Backend kBackend;
// The same with the device's current stream.
VSUM_API vsum_status call(at::Device device,
                          c10::function_ref<vsum_status(const vsum_memory *, void *)> entry);
}  // namespace cuda

// Runs a job on a tensor's device, by that device's entry point in vsum_pool.h.
template <auto kOnCpu, auto kOnCuda, class... Job>
vsum_status run_on(const at::Tensor &tensor, const Job &...job) {
  if (!tensor.is_cuda()) {
    return cpu::call([&](auto *memory, auto *threads) { return kOnCpu(job..., memory, threads); });
  }
  const c10::DeviceGuard guard(tensor.device());
  return cuda::call(tensor.device(),
                    [&](auto *memory, void *stream) { return kOnCuda(job..., memory, stream); });
}

// A tensor's back end, with the tensor's device current for as long as this lives.
class On {
 public:
  explicit On(const at::Tensor &tensor)
      : backend_(tensor.is_cuda() ? cuda::kBackend : cpu::kBackend), guard_(tensor.device()) {}

  const Backend *operator->() const {
    return &backend_;
  }

 private:
  const Backend &backend_;
  c10::DeviceGuard guard_;
};

// torch's allocator, for the library. An exception must not pass through C, so it waits here.
template <auto kEmpty, void (*kMakeRoom)() = nullptr>
class TorchMemory : public vsum_memory {
 public:
  TorchMemory() : vsum_memory{take, this, kMakeRoom, true} {}

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static void *take(void *owner, size_t bytes) {
    TorchMemory &self = *static_cast<TorchMemory *>(owner);
    try {
      self.held_ = kEmpty(static_cast<int64_t>(bytes), at::kByte);
      return self.held_.mutable_data_ptr();
    } catch (...) {
      self.error_ = std::current_exception();
      return nullptr;
    }
  }

  at::Tensor held_;  // on CUDA, torch gives it once freed only to later work on this stream
  std::exception_ptr error_;
};

using Inputs = c10::ArrayRef<vsum_tensor>;

// torch.frombuffer can give a tensor any address, and torch's CPU kernels take that.
inline bool is_aligned(const at::Tensor &tensor) {
  const size_t part = tensor.itemsize() >> tensor.is_complex();
  return !(reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) & (part - 1));
}

// For a real tensor, which must outlive the result.
inline vsum_tensor describe(const at::Tensor &input) {
  return {input.const_data_ptr(), dtype_of(input.scalar_type()), input.is_neg(), input.dim(),
          input.sizes().data(),   input.strides().data()};
}

// A reduction that keeps no dimension, until the caller says otherwise.
inline vsum_reduction describe(vsum_function function, Inputs inputs, const at::Tensor &out,
                               vsum_dtype out_dtype) {
  vsum_reduction reduction = {};
  reduction.size = sizeof reduction;
  reduction.function = function;
  reduction.inputs = inputs.data();
  reduction.count = static_cast<int64_t>(inputs.size());
  reduction.out = out.mutable_data_ptr();
  reduction.out_dtype = out_dtype;
  return reduction;
}

// A real view with a last dimension of two. It leaves out the sign of a lazy conjugate.
inline at::Tensor parts_of(const at::Tensor &complex) {
  return at::view_as_real(complex.is_conj() ? complex.conj() : complex);
}

inline void check(vsum_status status) {
  if (status == VSUM_OK) return;
  const char *message = vsum_status_message(status);
  TORCH_CHECK(false, std::strncmp(message, "vsum", 4) == 0 ? "" : "vsum: CUDA error: ", message);
}

// Runs a job on a CUDA tensor's device, by its entry point in vsum_fused.h.
template <auto kEntry, class Job>
void run_fused(const at::Tensor &tensor, const Job &job) {
  const c10::DeviceGuard guard(tensor.device());
  check(cuda::call(tensor.device(),
                   [&](auto *memory, void *stream) { return kEntry(&job, memory, stream); }));
}

}  // namespace vsum
