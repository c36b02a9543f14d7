// The CPU back end on torch's thread pool.
#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <pthread.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <vector>

#include "backend.h"

namespace vsum::cpu {
namespace {

std::mutex &state_mutex(at::Device = at::kCPU) {
  static std::mutex mutex;
  return mutex;
}

// A fork waits for the lock, or the child could inherit it held, and a state half written.
[[gnu::constructor]] void guard_forks() {
  const auto unlock = [] { state_mutex().unlock(); };
  pthread_atfork([] { state_mutex().lock(); }, unlock, unlock);
}

struct Task {
  void (*run)(void *argument, int32_t i);
  void *argument;
};

void run_range(int64_t begin, int64_t end, void *context) {
  const Task &task = *static_cast<Task *>(context);
  for (int64_t i = begin; i < end; ++i) task.run(task.argument, static_cast<int32_t>(i));
}

// vsum_threads::run. An exception must not pass through C, so `failed` is a bool to set instead.
void run_tasks(void *failed, int32_t tasks, void (*run)(void *, int32_t), void *argument) {
  Task task = {run, argument};
  // Unlike at::parallel_for, this needs no OpenMP flag to match torch's own.
  *static_cast<bool *>(failed) |= torch_parallel_for(0, tasks, 1, run_range, &task) != 0;
}

at::Tensor empty(at::IntArrayRef sizes, at::ScalarType type) {
  return at::detail::empty_cpu(sizes, type);
}

// Returns the status of call(threads).
template <class Call>
vsum_status with_threads(Call call) {
  bool failed = false;
  const vsum_threads threads = {at::get_num_threads(), run_tasks, &failed};
  const vsum_status status = call(&threads);
  TORCH_CHECK(!failed, "vsum: torch's thread pool failed");
  return status;
}

// Points an unaligned input to a copy of the bytes that it spans, and returns that copy.
at::Tensor realign(vsum_tensor &input) {
  const auto size = static_cast<size_t>(vsum_format_of(input.dtype).size);
  if (!input.strides || !(reinterpret_cast<uintptr_t>(input.data) & (size - 1))) return {};
  const auto ndim = static_cast<size_t>(input.ndim);
  const size_t bytes = at::detail::computeStorageNbytes(at::IntArrayRef(input.sizes, ndim),
                                                        at::IntArrayRef(input.strides, ndim), size);
  at::Tensor copy = empty(static_cast<int64_t>(bytes), at::kByte);
  if (bytes) input.data = std::memcpy(copy.mutable_data_ptr(), input.data, bytes);
  return copy;
}

vsum_status try_to_reduce(const vsum_reduction &reduction) {
  return with_threads([&](auto *threads) { return vsum_cpu_reduce(&reduction, threads); });
}

void reduce(at::Device, const vsum_reduction &reduction) {
  const vsum_status status = try_to_reduce(reduction);
  if (status != VSUM_ERROR_POINTER) return check(status);
  std::vector<vsum_tensor> inputs(reduction.inputs, reduction.inputs + reduction.count);
  std::vector<at::Tensor> copies(inputs.size());
  std::transform(inputs.begin(), inputs.end(), copies.begin(), realign);
  vsum_reduction aligned = reduction;
  aligned.inputs = inputs.data();
  check(try_to_reduce(aligned));
}

void clip(at::Device, const vsum_clip &job) {
  with_threads([&](auto *threads) {
    vsum_private_cpu_clip(&job, threads);
    return VSUM_OK;
  });
}

void copy_state(const at::Tensor &to, const at::Tensor &from) {
  std::memmove(to.mutable_data_ptr(), from.const_data_ptr(), to.nbytes());
}

bool is_capturing(at::Device) {
  return false;
}

}  // namespace

vsum_status call(c10::function_ref<vsum_status(const vsum_memory *, const vsum_threads *)> entry) {
  TorchMemory<empty> memory;
  const vsum_status status = with_threads([&](auto *threads) { return entry(&memory, threads); });
  memory.rethrow();
  return status;
}

const Backend kBackend = {empty, reduce, clip, state_mutex, copy_state, is_capturing};

}  // namespace vsum::cpu
