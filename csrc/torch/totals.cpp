// Lists of tensors from any devices, and the states that they are added to: an Accumulator's total,
// or a Statistics' moments for each of its places.
//
// Ops run without the GIL, and threads may share a state. So each op that takes a state is
// atomic: another thread sees all of it or none. On CUDA that holds for threads on one stream.
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "backend.h"
#include "checks.h"
#include "kernels.h"
#include "shapes.h"

namespace vsum {
namespace {

// Checks a state of either kind, and returns its type.
vsum_dtype total_of(const at::Tensor &state, const char *name = "state") {
  check_plain(state, name);
  for (const vsum_dtype moments : {VSUM_MOMENTS_F32, VSUM_MOMENTS_F64}) {
    if (state.dim() && state.sym_size(-1) == vsum_words_in(moments))
      return check_totals(state, state.sym_size(-1), name);
  }
  return check_state(state, name);
}

c10::SymIntArrayRef places_of(const at::Tensor &moments) {
  return moments.sym_sizes().slice(0, moments.dim() - 1);
}

at::Tensor empty_state(vsum_dtype total, at::Device device) {
  return at::zeros(vsum_words_in(total), at::TensorOptions(at::kLong).device(device));
}

at::Tensor empty_like(const at::Tensor &state, at::Device device) {
  return at::zeros(state.sizes(), state.options().device(device));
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
  const vsum_dtype theirs = total_of(other);
  const int64_t places = other.numel() / vsum_words_in(theirs);
  const vsum_tensor input = {other.const_data_ptr(), theirs, 0, 1, &places, nullptr};
  vsum_reduction sum = describe(VSUM_SUM, input, state, total_of(state));
  sum.kept = places != 1;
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

// The dimensions of x that become the places of the moments. By default they are its last ones.
uint64_t kept_for(const at::Tensor &moments, const at::Tensor &x, at::OptionalIntArrayRef dim) {
  const c10::SymIntArrayRef places = places_of(moments);
  TORCH_CHECK(x.dim() <= kMostDims, "vsum: x has ", x.dim(), " dimensions, more than the limit of ",
              kMostDims, "; squeeze() or flatten() some");
  uint64_t kept = kept_dims(dim, x.dim());
  for (int64_t d = std::max<int64_t>(x.dim() - moments.dim() + 1, 0); !dim && d < x.dim(); ++d)
    kept |= uint64_t{1} << d;
  const c10::SymDimVector left = shape_of_result(x.sym_sizes(), kept, /*keepdim=*/false);
  const auto refusal = [&] {
    return c10::str("vsum: x has shape ", x.sym_sizes(), ", and reducing ",
                    dim ? "dim" : "its leading dimensions", " leaves ", c10::SymIntArrayRef(left),
                    ", not this Statistics' shape, ", places,
                    "; name all of x's other dimensions in dim");
  };
  TORCH_CHECK(left.size() == places.size(), refusal());
  for (size_t d = 0; d < left.size(); ++d) TORCH_SYM_CHECK(left[d].sym_eq(places[d]), refusal());
  return kept;
}

// x and `where`, which may be undefined, are on the device of the moments.
void add_moments_nearby(const at::Tensor &moments, const at::Tensor &x, uint64_t kept,
                        const at::Tensor &where) {
  const vsum_tensor input = describe(x);
  vsum_reduction reduction = describe(VSUM_VAR, input, moments, total_of(moments));
  reduction.kept = kept;
  c10::DimVector strides;
  vsum_tensor mask = {};
  if (where.defined()) {
    strides = expanded_strides(where, x);
    mask = {where.const_data_ptr(), VSUM_BOOL, 0, input.ndim, input.sizes, strides.data()};
    reduction.where = &mask;
  }
  const On on(moments);
  const std::scoped_lock lock(on->state_mutex(moments.device()));
  on->reduce(moments.device(), reduction);
}

void check_mergeable(const at::Tensor &state, const at::Tensor &other) {
  const vsum_dtype total = total_of(state), theirs = total_of(other, "other");
  TORCH_CHECK(vsum_is_moments(total) == vsum_is_moments(theirs),
              "vsum: other is not a state of this kind; use vsum.Accumulator or vsum.Statistics");
  if (!vsum_is_moments(total)) {
    TORCH_CHECK(total >= theirs,
                "vsum: other is a float64 accumulator, which a float32 one cannot hold; merge both "
                "into vsum.Accumulator(dtype=torch.float64)");
    return;
  }
  TORCH_CHECK(places_of(other) == places_of(state), "vsum: other has shape ", places_of(other),
              "; pass a Statistics of shape ", places_of(state));
  TORCH_CHECK(total >= theirs,
              "vsum: other is a float64 Statistics, which a float32 one cannot hold; merge both "
              "into vsum.Statistics(",
              places_of(state), ", dtype=torch.float64)");
}

}  // namespace

at::Tensor list_norm(at::TensorList tensors, int64_t function_code, int64_t dtype) {
  constexpr const char *kName = "a member of tensors";
  TORCH_CHECK(!tensors.empty(), "vsum: tensors is empty; use vsum.get_total_norm");
  TORCH_CHECK(function_code == VSUM_NORM || function_code == VSUM_NORM_1,
              "vsum: function is not a norm; use vsum.get_total_norm");
  const auto function = static_cast<vsum_function>(function_code);
  const at::Tensor &first = tensors.front();
  bool of_doubles = false, is_one_reduction = dtype == 0 && !first.is_meta();
  check_inputs(tensors, kName, [&](const at::Tensor &tensor) {
    TORCH_CHECK(function == VSUM_NORM || !tensor.is_complex(), "vsum: ", kName,
                " is complex, which a norm of order 1 refuses; use order 2, or torch.nn.utils");
    of_doubles |= c10::toRealValueType(tensor.scalar_type()) == at::kDouble;
    is_one_reduction &= tensor.device() == first.device() && !tensor.is_complex();
  });
  const std::vector<vsum_tensor> inputs =
      describe_run(is_one_reduction ? tensors : at::TensorList());
  if (inputs.size() == tensors.size()) {
    const On on(first);
    at::Tensor out = on->empty({}, of_doubles ? at::kDouble : at::kFloat);
    on->reduce(first.device(), describe(function, inputs, out, dtype_of(out.scalar_type())));
    return out;
  }
  const vsum_dtype total = std::max(is_total(dtype) ? static_cast<vsum_dtype>(dtype) : 0,
                                    vsum_total_for(vsum_recipe_of(function).term, of_doubles));
  const at::Tensor terms = first.is_meta()
                               ? empty_state(total, first.device())
                               : gather(function, total, first.device(), tensors, kName);
  return is_total(dtype) ? terms : finish(terms, function, dtype, 1);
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

void add_moments(const at::Tensor &state, const at::Tensor &x, at::OptionalIntArrayRef dim,
                 const std::optional<at::Tensor> &where) {
  const vsum_dtype total = total_of(state);
  TORCH_CHECK(vsum_is_moments(total), "vsum: state is not moments; use vsum.Statistics");
  check_input(x, "x");
  TORCH_CHECK(!x.is_complex(), "vsum: x has dtype ", name_of(x.scalar_type()),
              ", but a Statistics is real; add its .real and .imag to a Statistics each");
  TORCH_CHECK(total >= vsum_total_for(VSUM_TERM_MOMENTS, x.scalar_type() == at::kDouble),
              "vsum: x has dtype float64, which a float32 Statistics cannot hold; use "
              "vsum.Statistics(",
              places_of(state), ", dtype=torch.float64)");
  const at::Tensor mask = where.value_or(at::Tensor());
  if (mask.defined()) check_mask(mask, x);
  const uint64_t kept = kept_for(state, x, dim);
  if (state.is_meta()) return;
  if (x.device() == state.device()) {
    add_moments_nearby(state, x, kept, mask);
    return;
  }
  check_can_travel(x, state, "x");
  const at::Tensor part = empty_like(state, x.device());
  add_moments_nearby(part, x, kept, mask);
  merge_private(state, part);
}

void merge(const at::Tensor &state, const at::Tensor &other) {
  check_mergeable(state, other);
  if (state.is_meta()) return;
  if (other.device() != state.device()) {
    check_can_travel(other, state, "other");
  } else if (state.dim() == 1 || !other.is_alias_of(state)) {  // several outputs may not be inputs
    merge_nearby(state, other);
    return;
  }
  // A plain copy could catch another thread half way through an addition.
  const at::Tensor snapshot = empty_like(other, other.device());
  merge_nearby(snapshot, other);
  merge_private(state, snapshot);
}

void assign(const at::Tensor &state, const at::Tensor &words) {
  total_of(state);
  check_plain(words, "words");
  TORCH_CHECK(words.scalar_type() == at::kLong && words.sym_numel() == state.sym_numel(),
              "vsum: words is not a state of this type; use vsum.Accumulator");
  if (state.is_meta() || !state.numel()) return;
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
