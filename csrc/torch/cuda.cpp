// The CUDA back end on a tensor's device and current stream. It needs no CUDA headers.
#include <ATen/DeviceAccelerator.h>
#include <ATen/cuda/EmptyTensor.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <map>

#include "backend.h"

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

// Threads that use one stream take turns at these. Other streams have their own.
struct StreamMutexes {
  std::mutex state;      // adding a list to a state may take several calls
  std::mutex workspace;  // it is not zero between one call's launches
};

StreamMutexes &mutexes_of(at::Device device, void *stream) {
  static std::mutex guard;
  static std::map<std::pair<at::DeviceIndex, void *>, StreamMutexes> all;
  const std::scoped_lock lock(guard);
  return all[{device.index(), stream}];
}

std::mutex &state_mutex(at::Device device) {
  return mutexes_of(device, current_stream(device)).state;
}

void empty_cache() {
  try {
    at::accelerator::emptyCache();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a full device is then reported
  }
}

using Memory = TorchMemory<empty, empty_cache>;

void reduce(at::Device device, const vsum_reduction &reduction) {
  void *stream = current_stream(device);
  Memory memory;
  vsum_lease lease = {};
  at::Tensor captured;
  if (reduction.count != 1 || !vsum_is_total(reduction.inputs->dtype)) {
    check(vsum_private_cuda_acquire(device.index(), stream, &memory, &lease));
    // Graphs captured on one stream may be replayed together, so each takes a workspace of its own.
    if (!lease.workspace) {
      captured = empty(static_cast<int64_t>(vsum_cuda_workspace_size()), at::kByte);
      lease.workspace = captured.mutable_data_ptr();
      check(vsum_private_cuda_zero(lease.workspace, stream));
    }
  }
  const std::scoped_lock lock(mutexes_of(device, stream).workspace);
  const vsum_status status = vsum_private_cuda_reduce(&reduction, lease.workspace, &memory, stream);
  check(vsum_private_cuda_release(&lease, stream));
  memory.rethrow();
  check(status);
}

void clip(at::Device device, const vsum_clip &job) {
  const Memory memory;
  check(vsum_private_cuda_clip(&job, &memory, current_stream(device)));
}

void copy_state(const at::Tensor &to, const at::Tensor &from) {
  to.copy_(from);
}

// The pool lends a workspace to any stream but one that is capturing.
bool is_capturing(at::Device device) {
  void *stream = current_stream(device);
  const Memory memory;
  vsum_lease lease;
  check(vsum_private_cuda_acquire(device.index(), stream, &memory, &lease));
  check(vsum_private_cuda_release(&lease, stream));
  return !lease.workspace;
}

}  // namespace

vsum_status call(at::Device device,
                 c10::function_ref<vsum_status(const vsum_memory *, void *)> entry) {
  Memory memory;
  const vsum_status status = entry(&memory, current_stream(device));
  memory.rethrow();
  return status;
}

const Backend kBackend = {empty, reduce, clip, state_mutex, copy_state, is_capturing};

}  // namespace vsum::cuda
