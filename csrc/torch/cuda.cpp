// The CUDA back end on a tensor's device and current stream. It needs no CUDA headers.
#include <ATen/cuda/EmptyTensor.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <algorithm>
#include <array>
#include <limits>

#include "backend.h"
#include "vsum_pool.h"

namespace vsum::cuda {
namespace {

#ifdef USE_CUDA
void *current_stream(at::Device device) {
  void *stream = nullptr;
  TORCH_CHECK(aoti_torch_get_current_cuda_stream(device.index(), &stream) == 0,
              "vsum: torch gave no CUDA stream for ", device);
  return stream;
}

// Not c10::GetAllocator, which does not follow torch.cuda.memory.change_current_allocator.
at::Tensor empty(at::IntArrayRef sizes, at::ScalarType type) {
  return at::detail::empty_cuda(sizes, type, at::Device(at::kCUDA), std::nullopt);
}
#else
constexpr const char *kNoCuda = "vsum: this torch has no CUDA; install a CUDA build of torch";

void *current_stream(at::Device) {
  TORCH_CHECK(false, kNoCuda);
}

at::Tensor empty(at::IntArrayRef, at::ScalarType) {
  TORCH_CHECK(false, kNoCuda);
}
#endif

using DeviceMutexes = std::array<std::mutex, std::numeric_limits<at::DeviceIndex>::max() + 1>;

// Adding a list may take several launches, and another thread's must not come between them.
std::mutex &state_mutex(at::Device device) {
  static DeviceMutexes mutexes;
  return mutexes.at(device.index());
}

// Calls launch(workspace, size, stream) with a workspace that no other stream shares.
template <class Launch>
void with_workspace(at::Device device, Launch launch) {
  void *stream = current_stream(device);
  const size_t size = vsum_cuda_workspace_size();
  vsum_lease lease;
  check(vsum_private_cuda_acquire(device.index(), stream, &lease));
  if (lease.workspace) {
    const vsum_status status = launch(lease.workspace, size, stream);
    check(vsum_private_cuda_release(&lease, stream));
    check(status);
    return;
  }
  // Graphs captured on one stream may be replayed together, so each takes memory from its own pool.
  const at::Tensor memory = empty(static_cast<int64_t>(size), at::kByte);
  check(vsum_private_cuda_zero(memory.mutable_data_ptr(), stream));
  check(launch(memory.mutable_data_ptr(), size, stream));
}

bool is_short_input(const vsum_tensor &input) {
  return input.dtype == VSUM_F32 || input.dtype == VSUM_BF16 || input.dtype == VSUM_F16;
}

// Runs a whole sum by the short form that takes it, which costs the host less. False if none does.
bool run_short_form(at::Device device, const vsum_reduction &sum) {
  const vsum_tensor *inputs = sum.inputs;
  const bool adds = sum.out_dtype == VSUM_TOTAL_F32;
  const bool rounds = sum.count == 1 && (sum.out_dtype == VSUM_F32 || sum.out_dtype == VSUM_F64);
  if (sum.function != VSUM_SUM || sum.kept || !(adds || rounds)) return false;
  auto *state = static_cast<vsum_state *>(sum.out);
  if (sum.count == 1 && inputs->dtype == VSUM_TOTAL_F32) {
    const auto *total = static_cast<const vsum_state *>(inputs->data);
    void *stream = current_stream(device);
    check(adds ? vsum_cuda_merge(state, total, stream)
               : vsum_cuda_round(total, sum.out, sum.out_dtype, stream));
    return true;
  }
  if (!std::all_of(inputs, inputs + sum.count, is_short_input)) return false;
  with_workspace(device, [&](void *workspace, size_t size, void *stream) {
    return adds ? vsum_cuda_add(state, inputs, sum.count, workspace, size, stream)
                : vsum_cuda_sum(inputs, sum.out, sum.out_dtype, workspace, size, stream);
  });
  return true;
}

void reduce(at::Device device, const vsum_reduction &reduction) {
  if (run_short_form(device, reduction)) return;
  size_t scratch_size = 0;
  // A list needs none, and to ask would check all its inputs once more.
  if (reduction.count == 1 || reduction.function == VSUM_DOT)
    check(vsum_cuda_scratch_size(&reduction, &scratch_size));
  // Once freed, torch's allocator gives it only to later work on this stream.
  const at::Tensor memory =
      scratch_size ? empty(static_cast<int64_t>(scratch_size), at::kByte) : at::Tensor();
  void *scratch = scratch_size ? memory.mutable_data_ptr() : nullptr;
  with_workspace(device, [&](void *workspace, size_t size, void *stream) {
    // Threads on one stream share its workspace, which is not zero between one call's launches.
    static DeviceMutexes mutexes;
    const std::scoped_lock lock(mutexes.at(device.index()));
    return vsum_cuda_reduce(&reduction, workspace, size, scratch, scratch_size, stream);
  });
}

void clip(at::Device device, const vsum_clip &job) {
  check(vsum_private_cuda_clip(&job, current_stream(device)));
}

void copy_state(const at::Tensor &to, const at::Tensor &from) {
  to.copy_(from);
}

// The pool lends a workspace to any stream but one that is capturing.
bool is_capturing(at::Device device) {
  void *stream = current_stream(device);
  vsum_lease lease;
  check(vsum_private_cuda_acquire(device.index(), stream, &lease));
  if (lease.workspace) check(vsum_private_cuda_release(&lease, stream));
  return !lease.workspace;
}

}  // namespace

const Backend kBackend = {empty, reduce, clip, state_mutex, copy_state, is_capturing};

}  // namespace vsum::cuda
