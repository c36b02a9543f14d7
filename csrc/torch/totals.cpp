// Lists of tensors from any devices, and the states that they are added to.
//
// Ops run without the GIL, and threads may share an Accumulator. So each op that takes a state is
// atomic: another thread sees all of it or none. On CUDA that holds for threads on one stream.
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "backend.h"
#include "checks.h"
#include "kernels.h"

namespace vsum {
namespace {

vsum_dtype total_of(const at::Tensor &state) {
  return check_state(state, "state");
}

at::Tensor empty_state(vsum_dtype total, at::Device device) {
  return at::zeros(vsum_words_in(total), at::TensorOptions(at::kLong).device(device));
}

// A graph records the work of one device, so a replay would miss the other's.
void check_can_travel(const at::Tensor &from, const at::Tensor &state, const char *name) {
  TORCH_CHECK(!from.is_meta(), "vsum: ", name,
              " is a meta tensor, which has no values; pass a CPU or CUDA tensor");
  for (const at::Tensor *end : {&from, &state}) {
    TORCH_CHECK(!On(*end)->is_capturing(end->device()), "vsum: ", name, " is on ", from.device(),
                " and the total on ", state.device(),
                ", but a CUDA graph cannot capture a move between them; put both on the "
                "capturing device first");
  }
}

void merge_nearby(const at::Tensor &state, const at::Tensor &other) {
  const vsum_tensor input = {other.const_data_ptr(), total_of(other), 0, 0, nullptr, nullptr};
  const vsum_reduction sum = describe(VSUM_SUM, input, state, total_of(state));
  const On on(state);
  const std::scoped_lock lock(on->state_mutex(state.device()));
  on->reduce(state.device(), sum);
}

// `words` is on any device, and no other thread knows of it.
void merge_private(const at::Tensor &state, const at::Tensor &words) {
  merge_nearby(state, words.to(state.device(), at::kLong, /*non_blocking=*/state.is_cuda()));
}

// The first inputs, as many as one reduction takes: it has a limit on their elements in all.
std::vector<vsum_tensor> describe_run(at::TensorList inputs) {
  std::vector<vsum_tensor> run;
  run.reserve(inputs.size());
  int64_t elements = 0;
  for (const at::Tensor &input : inputs) {
    elements += input.numel();
    if (elements > VSUM_MAX_ELEMENTS) break;
    run.push_back(describe(input));
  }
  return run;
}

// The inputs are on the state's device.
void add_in_runs(vsum_function function, const at::Tensor &state, at::TensorList inputs) {
  const On on(state);
  while (!inputs.empty()) {
    const std::vector<vsum_tensor> run = describe_run(inputs);
    on->reduce(state.device(), describe(function, run, state, total_of(state)));
    inputs = inputs.slice(run.size());
  }
}

// A new total on `home`. Values are read where they are, and only their totals travel.
at::Tensor gather(vsum_function function, vsum_dtype total, at::Device home, at::TensorList inputs,
                  const char *name) {
  at::Tensor gathered = empty_state(total, home);
  std::unordered_map<at::Device, std::vector<at::Tensor>> by_device;
  for (const at::Tensor &input : inputs) {
    std::vector<at::Tensor> &there = by_device[input.device()];
    if (there.empty() && input.device() != home) check_can_travel(input, gathered, name);
    there.push_back(input.is_complex() ? parts_of(input) : input);
  }
  for (const auto &[device, there] : by_device) {
    const at::Tensor part = device == home ? gathered : empty_state(total, device);
    add_in_runs(function, part, there);
    if (device != home) merge_private(gathered, part);
  }
  return gathered;
}

}  // namespace

at::Tensor total_norm(at::TensorList tensors, int64_t dtype) {
  constexpr const char *kName = "a member of tensors";
  TORCH_CHECK(!tensors.empty(), "vsum: tensors is empty; use vsum.get_total_norm");
  const at::Tensor &first = tensors.front();
  bool of_doubles = false, is_one_reduction = dtype == 0 && !first.is_meta();
  check_inputs(tensors, kName, [&](const at::Tensor &tensor) {
    of_doubles |= c10::toRealValueType(tensor.scalar_type()) == at::kDouble;
    is_one_reduction &= tensor.device() == first.device() && !tensor.is_complex();
  });
  const std::vector<vsum_tensor> inputs =
      describe_run(is_one_reduction ? tensors : at::TensorList());
  if (inputs.size() == tensors.size()) {
    const On on(first);
    at::Tensor out = on->empty({}, of_doubles ? at::kDouble : at::kFloat);
    on->reduce(first.device(), describe(VSUM_NORM, inputs, out, dtype_of(out.scalar_type())));
    return out;
  }
  const vsum_dtype total = std::max(is_total(dtype) ? static_cast<vsum_dtype>(dtype) : 0,
                                    vsum_total_for(VSUM_TERM_SQUARE, of_doubles));
  const at::Tensor squares = first.is_meta()
                                 ? empty_state(total, first.device())
                                 : gather(VSUM_NORM, total, first.device(), tensors, kName);
  return is_total(dtype) ? squares : finish(squares, VSUM_NORM, dtype, 1);
}

void add(const at::Tensor &state, at::TensorList inputs) {
  const vsum_dtype total = check_state(state, "state");
  bool is_nearby = true;
  check_inputs(inputs, "batch", [&](const at::Tensor &input) {
    TORCH_CHECK(!input.is_complex(), "vsum: batch has dtype ", name_of(input.scalar_type()),
                ", but a total is real; add its .real and .imag to an accumulator each");
    TORCH_CHECK(total >= vsum_total_for(VSUM_TERM_VALUE, input.scalar_type() == at::kDouble),
                "vsum: batch has dtype float64, which a float32 accumulator cannot hold; use "
                "vsum.Accumulator(dtype=torch.float64)");
    is_nearby &= input.device() == state.device();
  });
  if (state.is_meta() || inputs.empty()) return;
  if (is_nearby && state.is_cuda()) {  // this only queues work, so the lock is not held for long
    const std::scoped_lock lock(cuda::kBackend.state_mutex(state.device()));
    add_in_runs(VSUM_SUM, state, inputs);
  } else {  // the state changes last, at once
    merge_nearby(state, gather(VSUM_SUM, total, state.device(), inputs, "batch"));
  }
}

void merge(const at::Tensor &state, const at::Tensor &other) {
  const vsum_dtype total = check_state(state, "state"), theirs = check_state(other, "other");
  TORCH_CHECK(total >= theirs,
              "vsum: other is a float64 accumulator, which a float32 one cannot hold; merge both "
              "into vsum.Accumulator(dtype=torch.float64)");
  if (state.is_meta()) return;
  if (other.device() == state.device()) {
    merge_nearby(state, other);
    return;
  }
  check_can_travel(other, state, "other");
  // A plain copy could catch another thread half way through an addition.
  const at::Tensor snapshot = empty_state(theirs, other.device());
  merge_nearby(snapshot, other);
  merge_private(state, snapshot);
}

void assign(const at::Tensor &state, const at::Tensor &words) {
  check_state(state, "state");
  check_plain(words, "words");
  TORCH_CHECK(words.scalar_type() == at::kLong && words.sym_numel() == state.sym_numel(),
              "vsum: words is not a state of this type; use vsum.Accumulator");
  if (state.is_meta()) return;
  const at::Tensor nearby = words.to(state.device()).contiguous().view(state.sizes());
  const On on(state);
  const std::scoped_lock lock(on->state_mutex(state.device()));
  on->copy_state(state, nearby);
}

at::Tensor round_as(const at::Tensor &state, int64_t dtype) {
  check_state(state, "state");
  const at::Tensor words = state.dim() == 1 ? state : state.view(-1);
  std::unique_lock<std::mutex> lock;
  if (!state.is_meta()) lock = std::unique_lock(On(state)->state_mutex(state.device()));
  return finish(words, VSUM_SUM, dtype, 1);
}

}  // namespace vsum
