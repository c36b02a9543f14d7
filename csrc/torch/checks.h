// Argument checks. Each error names the argument and says what to do.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include "dtypes.h"
#include "shapes.h"

namespace vsum {

// A tensor keeps its shape when its storage is freed or shrunk, as FSDP does to parameters.
inline void check_storage(const at::Tensor &tensor, const char *name) {
  if (tensor.is_meta()) return;
  const size_t held = tensor.storage().nbytes();
  const size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  TORCH_CHECK(needed <= held, "vsum: ", name, " needs ", needed, " bytes of storage but has ", held,
              "; restore the storage that was freed or shrunk (under FSDP, unshard first)");
}

inline void check_plain(const at::Tensor &tensor, const char *name) {
  TORCH_CHECK(!tensor.is_nested(), "vsum: ", name,
              " is a nested tensor, whose values() may have holes; use "
              "torch.cat([part.flatten() for part in ",
              name, ".unbind()])");
  TORCH_CHECK(tensor.layout() == at::kStrided, "vsum: ", name, " has layout ", tensor.layout(),
              ", but sparse and opaque layouts are not supported; use to_dense()");
  TORCH_CHECK(tensor.is_cuda() || tensor.is_cpu() || tensor.is_meta(), "vsum: ", name,
              " is on device ", tensor.device(), "; move it to the CPU or a CUDA device");
  check_storage(tensor, name);
}

inline std::string name_of(at::ScalarType type) {
  return std::string(c10::getDtypeNames(type).first);
}

inline void check_count(const at::Tensor &input, const char *name) {
  // A symbolic size is checked when the real one comes.
  const int64_t count = input.sym_numel().maybe_as_int().value_or(0);
  if (C10_LIKELY(count <= VSUM_MAX_ELEMENTS / 2)) return;
  TORCH_CHECK(count <= VSUM_MAX_ELEMENTS && !input.is_complex(), "vsum: ", name, " has ", count,
              input.is_complex() ? " pairs of" : "",
              " elements, more than the limit of 2^40; add it to a vsum.Accumulator in pieces, "
              "or give the pieces to vsum.get_total_norm");
}

inline void check_input(const at::Tensor &input, const char *name) {
  check_plain(input, name);
  const at::ScalarType type = input.scalar_type();
  TORCH_CHECK(!c10::isQIntType(type), "vsum: ", name, " has dtype ", name_of(type),
              ", which is quantized; convert it with .dequantize()");
  TORCH_CHECK(dtype_of(type), "vsum: ", name, " has dtype ", type,
              ", whose elements are packed or raw bits; unpack them into a tensor of numbers");
  check_count(input, name);
}

// Checks a list. Most members are like the one before them in all but shape and storage, so they
// need few checks; visit(member) is called for each of the others.
template <class Visit>
void check_inputs(at::TensorList inputs, const char *name, Visit visit) {
  const c10::TensorImpl *before = nullptr;
  for (const at::Tensor &input : inputs) {
    const c10::TensorImpl *impl = input.unsafeGetTensorImpl();
    if (before && impl->key_set() == before->key_set() && impl->dtype() == before->dtype() &&
        impl->device() == before->device()) {
      check_storage(input, name);
      check_count(input, name);
    } else {
      check_input(input, name);
      visit(input);
    }
    before = impl;
  }
}

inline void check_mask(const at::Tensor &where, const at::Tensor &x) {
  check_plain(where, "where");
  TORCH_CHECK(where.scalar_type() == at::kBool, "vsum: where has dtype ",
              name_of(where.scalar_type()), ", but a mask is bool; use where.bool()");
  TORCH_CHECK(where.device() == x.device(), "vsum: where is on device ", where.device(),
              " but x is on ", x.device(), "; use where.to(x.device)");
  check_broadcasts(where, x);
}

inline void check_rounded_type(at::ScalarType type, const char *name) {
  TORCH_CHECK(
      type == at::kFloat || type == at::kDouble || type == at::kBFloat16 || type == at::kHalf,
      "vsum: ", name, " is ", name_of(type), ", which this result cannot have; use ",
      "float32 or float64, or bfloat16 or float16");
}

inline void check_out(const at::Tensor &out, const at::Tensor &data) {
  check_plain(out, "out");
  TORCH_CHECK(out.is_complex() || !data.is_complex(), "vsum: out's dtype is ",
              name_of(out.scalar_type()), ", but data is complex; use complex64 or complex128");
  TORCH_CHECK(out.device() == data.device(), "vsum: out is on device ", out.device(),
              " but data is on ", data.device(), "; create out with device=data.device");
  TORCH_CHECK(out.sym_numel() == 1, "vsum: out has shape ", out.sym_sizes(),
              ", but must hold one element; use torch.empty(1, device=data.device)");
  TORCH_CHECK(!out.is_neg(), "vsum: out is a lazily negated view; use out.resolve_neg()");
  TORCH_CHECK(!out.is_inference() || c10::InferenceMode::is_enabled(),
              "vsum: out is an inference tensor; write it inside inference mode, or clone it");
}

// Returns the type of totals of this many words.
inline vsum_dtype check_totals(const at::Tensor &totals, const c10::SymInt &words,
                               const char *name) {
  check_plain(totals, name);
  vsum_dtype dtype = VSUM_TOTAL_F32;
  while (is_total(dtype) && words != vsum_words_in(dtype)) ++dtype;
  TORCH_CHECK(totals.scalar_type() == at::kLong && is_total(dtype) && totals.is_contiguous() &&
                  !totals.is_neg(),
              "vsum: ", name, " is not an accumulator's state; use vsum.Accumulator");
  return dtype;
}

inline vsum_dtype check_state(const at::Tensor &state, const char *name) {
  return check_totals(state, state.sym_numel(), name);
}

}  // namespace vsum
