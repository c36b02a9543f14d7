// The private operators' kernels, each for every back end. ops.cpp has their schemas.
//
// `function` is a vsum_function, and `dtype` a code that dtypes.h explains. Where `dtype` is a
// total, the result is totals at least that wide, along a new last dimension.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

namespace vsum {

// An optional argument, or null. The dispatcher may pass an undefined tensor for None.
inline const at::Tensor *given(const std::optional<at::Tensor> &tensor) {
  return tensor && tensor->defined() ? &*tensor : nullptr;
}

// The switch, which is a library of its own, calls these.
#pragma GCC visibility push(default)

// reduce.cpp: one input, or the two of a dot.
at::Tensor reduce(const at::Tensor &x, int64_t function, int64_t dtype, at::OptionalIntArrayRef dim,
                  bool keepdim, const std::optional<at::Tensor> &y);
// Leaves out each element for which `where` is false, and with skip_nan each NaN. VSUM_VAR gives
// only moments. The totals or moments of complex input have a dimension of two before their words.
at::Tensor select(const at::Tensor &x, int64_t function, int64_t dtype, at::OptionalIntArrayRef dim,
                  bool keepdim, const std::optional<at::Tensor> &where, bool skip_nan);
// VSUM_VAR or VSUM_STD, and the mean, which is empty unless asked for.
std::tuple<at::Tensor, at::Tensor> variance(const at::Tensor &x, int64_t function, int64_t dtype,
                                            at::OptionalIntArrayRef dim, bool keepdim,
                                            const std::optional<at::Tensor> &where,
                                            int64_t correction, bool with_mean);

#pragma GCC visibility pop

void sum_into(const at::Tensor &data, const at::Tensor &out);
at::Tensor finish(const at::Tensor &totals, int64_t function, int64_t dtype, c10::SymInt divisor);
// With of_parts, the dimension before the words holds the two parts of a complex variance.
at::Tensor finish_moments(const at::Tensor &moments, int64_t function, int64_t dtype,
                          int64_t correction, bool of_parts);

// totals.cpp: lists, and the states that they are added to.
at::Tensor list_norm(at::TensorList tensors, int64_t function, int64_t dtype);
void add(const at::Tensor &state, at::TensorList inputs);
// With no `dim`, x's leading dimensions are reduced, and the others are the state's places.
void add_moments(const at::Tensor &state, const at::Tensor &x, at::OptionalIntArrayRef dim,
                 const std::optional<at::Tensor> &where);
void merge(const at::Tensor &state, const at::Tensor &other);
void assign(const at::Tensor &state, const at::Tensor &words);
at::Tensor round_as(const at::Tensor &state, int64_t dtype);

// scatter.cpp: index_add, in which an index names a slice of x, and scatter_add.
enum class Names { kSlices, kElements };
template <Names names>
at::Tensor scattered(const at::Tensor &x, int64_t dim, const at::Tensor &index,
                     const at::Tensor &source);
template <Names names>
void scatter_into(const at::Tensor &x, int64_t dim, const at::Tensor &index,
                  const at::Tensor &source);

}  // namespace vsum
