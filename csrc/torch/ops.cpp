// The operators. `sum` is public. The others are private, but programs saved by torch.export name
// them, so their schemas stay as they are.
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <unordered_map>
#include <vector>

#include "backend.h"
#include "checks.h"
#include "find_op.h"

namespace vsum {
namespace {

// A tensor's back end, with the tensor's device current for as long as this lives.
class On {
 public:
  explicit On(const at::Tensor &tensor)
      : backend_(tensor.is_cuda() ? kCuda : kCpu), guard_(tensor.device()) {}

  const Backend *operator->() const {
    return &backend_;
  }

 private:
  const Backend &backend_;
  c10::DeviceGuard guard_;
};

vsum_tensor describe(const at::Tensor &input) {
  const at::ScalarType type = input.scalar_type();
  const vsum_dtype half = type == at::kHalf ? VSUM_F16 : VSUM_BF16;
  return {input.const_data_ptr(), type == at::kFloat ? VSUM_F32 : half,
          input.is_neg(),         input.dim(),
          input.sizes().data(),   input.strides().data()};
}

const vsum_state *readable(const at::Tensor &state) {
  return static_cast<const vsum_state *>(state.const_data_ptr());
}

vsum_state *writable(const at::Tensor &state) {
  return static_cast<vsum_state *>(state.mutable_data_ptr());
}

void sum_into(const at::Tensor &data, const at::Tensor &out) {
  check_input(data, "data");
  const vsum_dtype dtype = check_out(out, data);
  if (!data.is_meta()) {
    On(data)->sum(data.device(), describe(data), out.mutable_data_ptr(), dtype);
  }
  // Autograd must notice if it had saved `out`.
  out.unsafeGetTensorImpl()->bump_version();
}

// torch.compile accepts an op that both mutates and returns its argument only as a composite.
at::Tensor sum(const at::Tensor &data, const at::Tensor &out) {
  static const auto op = find_op<decltype(sum_into)>("vsum::_sum_into");
  op.call(data, out);
  return out.view(at::IntArrayRef{});
}

at::Tensor total(const at::Tensor &x, at::ScalarType type) {
  check_input(x, "x");
  const vsum_dtype dtype = result_dtype(type, "dtype");
  if (x.is_meta()) return at::empty({}, x.options().dtype(type));
  const On on(x);
  at::Tensor out = on->empty({}, type);
  on->sum(x.device(), describe(x), out.mutable_data_ptr(), dtype);
  return out;
}

void merge(const at::Tensor &state, const at::Tensor &other) {
  check_state(state);
  check_state(other);
  if (state.is_meta()) return;
  const at::Tensor near = other.to(state.device(), at::kLong, /*non_blocking=*/state.is_cuda());
  On(state)->merge(state.device(), writable(state), readable(near));
}

void add(const at::Tensor &state, at::TensorList inputs) {
  check_state(state);
  for (const at::Tensor &input : inputs) {
    check_input(input, "batch");
    TORCH_CHECK(state.is_meta() || !input.is_meta(),
                "vsum: batch is a meta tensor, which has no values; add a CPU or CUDA tensor");
  }
  if (state.is_meta()) return;
  std::unordered_map<at::Device, std::vector<vsum_tensor>> by_device;
  for (const at::Tensor &input : inputs) by_device[input.device()].push_back(describe(input));
  // Values are summed where they are, and only their total travels.
  for (const auto &[device, there] : by_device) {
    const bool home = device == state.device();
    const at::Tensor into = home ? state : at::zeros(state.sizes(), state.options().device(device));
    On(into)->add(device, writable(into), there);
    if (!home) merge(state, into);
  }
}

at::Tensor round(const at::Tensor &state, at::ScalarType type) {
  check_state(state);
  const vsum_dtype dtype = result_dtype(type, "dtype");
  if (state.is_meta()) return at::empty({}, state.options().dtype(type));
  const On on(state);
  at::Tensor out = on->empty({}, type);
  on->round(state.device(), readable(state), out.mutable_data_ptr(), dtype);
  return out;
}

// One kernel serves every back end, so that the ones vsum lacks get its errors.
void register_kernels(torch::Library &m) {
  m.impl("_sum_into", TORCH_FN(sum_into));
  m.impl("_total", TORCH_FN(total));
  m.impl("_add", TORCH_FN(add));
  m.impl("_merge", TORCH_FN(merge));
  m.impl("_round", TORCH_FN(round));
}

}  // namespace

TORCH_LIBRARY(vsum, m) {
  const std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout};
  m.def("sum(Tensor data, Tensor(a!) out) -> Tensor(a!)", tags);
  m.def("_sum_into(Tensor data, Tensor(a!) out) -> ()", tags);
  m.def("_total(Tensor x, ScalarType dtype=float) -> Tensor", tags);
  m.def("_add(Tensor(a!) state, Tensor[] inputs) -> ()", tags);
  m.def("_merge(Tensor(a!) state, Tensor other) -> ()", tags);
  m.def("_round(Tensor state, ScalarType dtype) -> Tensor", tags);
}

TORCH_LIBRARY_IMPL(vsum, CompositeImplicitAutograd, m) {
  m.impl("sum", TORCH_FN(sum));
}

TORCH_LIBRARY_IMPL(vsum, CompositeExplicitAutograd, m) {
  register_kernels(m);
}

TORCH_LIBRARY_IMPL(vsum, NestedTensorCPU, m) {
  register_kernels(m);
}

TORCH_LIBRARY_IMPL(vsum, NestedTensorCUDA, m) {
  register_kernels(m);
}

// The kernels read the sign of a lazily negated tensor themselves; torch would make a copy.
TORCH_LIBRARY_IMPL(vsum, Negative, m) {
  for (const char *name : {"sum", "_sum_into", "_total", "_add"}) {
    m.impl(name, torch::CppFunction::makeFallthrough());
  }
}

}  // namespace vsum
