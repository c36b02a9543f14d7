// Argument checks. Each error names the argument and says what to do.
#pragma once

#include <ATen/core/Tensor.h>

#include "vsum.h"

namespace vsum {

inline void check_plain(const at::Tensor &tensor, const char *name) {
  TORCH_CHECK(!tensor.is_nested(), "vsum: ", name, " is a nested tensor; use its values()");
  TORCH_CHECK(tensor.layout() == at::kStrided, "vsum: ", name, " has layout ", tensor.layout(),
              ", but sparse and opaque layouts are not supported; use to_dense() or values()");
  TORCH_CHECK(tensor.is_cuda() || tensor.is_cpu() || tensor.is_meta(), "vsum: ", name,
              " is on device ", tensor.device(), "; move it to the CPU or a CUDA device");
}

inline void check_input(const at::Tensor &input, const char *name) {
  check_plain(input, name);
  const at::ScalarType type = input.scalar_type();
  TORCH_CHECK(type == at::kFloat || type == at::kBFloat16 || type == at::kHalf, "vsum: ", name,
              " has dtype ", c10::getDtypeNames(type).first,
              ", but must be float32, bfloat16 or float16; convert it with .float(), or use "
              "torch.sum",
              c10::isIntegralType(type, true) ? ", which is already exact for integers" : "");
  // A symbolic size is checked when the real one comes.
  const int64_t count = input.sym_numel().maybe_as_int().value_or(0);
  TORCH_CHECK(count <= VSUM_MAX_ELEMENTS, "vsum: ", name, " has ", count,
              " elements, more than the limit of 2^40; add it to a vsum.Accumulator in pieces");
}

inline vsum_dtype result_dtype(at::ScalarType type, const char *name) {
  TORCH_CHECK(type == at::kFloat || type == at::kDouble, "vsum: ", name, " is ",
              c10::getDtypeNames(type).first, "; use float32 or float64");
  return type == at::kFloat ? VSUM_F32 : VSUM_F64;
}

inline vsum_dtype check_out(const at::Tensor &out, const at::Tensor &data) {
  check_plain(out, "out");
  const vsum_dtype dtype = result_dtype(out.scalar_type(), "out's dtype");
  TORCH_CHECK(out.device() == data.device(), "vsum: out is on device ", out.device(),
              " but data is on ", data.device(), "; create out with device=data.device");
  TORCH_CHECK(out.sym_numel() == 1, "vsum: out has shape ", out.sym_sizes(),
              ", but must hold one element; use torch.empty(1, device=data.device)");
  TORCH_CHECK(!out.is_neg(), "vsum: out is a lazily negated view; use out.resolve_neg()");
  TORCH_CHECK(!out.is_inference() || c10::InferenceMode::is_enabled(),
              "vsum: out is an inference tensor; write it inside inference mode, or clone it");
  return dtype;
}

inline void check_state(const at::Tensor &state) {
  check_plain(state, "state");
  TORCH_CHECK(state.scalar_type() == at::kLong && state.sym_numel() == VSUM_STATE_WORDS &&
                  state.is_contiguous() && !state.is_neg(),
              "vsum: state is not an accumulator's state; use vsum.Accumulator");
}

}  // namespace vsum
