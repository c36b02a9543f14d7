// The kernels in table.cpp. Each takes the arguments of its operator's functional form.
#pragma once

#include <ATen/core/List.h>

#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "call.h"

namespace vsum::aten {

using Dims = at::OptionalIntArrayRef;
using OptionalType = std::optional<at::ScalarType>;
using Pair = std::tuple<at::Tensor, at::Tensor>;

// reductions.cpp
template <vsum_function function, bool skip_nan = false>
at::Tensor sum_or_mean(const TensorCall &call, const at::Tensor &x, Dims dim, bool keepdim,
                       OptionalType dtype);
template <vsum_function function>
at::Tensor spread(const TensorCall &call, const at::Tensor &x, Dims dim,
                  const std::optional<at::Scalar> &correction, bool keepdim);
template <vsum_function function>
Pair spread_and_mean(const Call<Pair> &call, const at::Tensor &x, Dims dim,
                     const std::optional<at::Scalar> &correction, bool keepdim);
at::Tensor vector_norm(const TensorCall &call, const at::Tensor &x, const at::Scalar &ord, Dims dim,
                       bool keepdim, OptionalType dtype);
std::vector<at::Tensor> norm_of_each(const Call<std::vector<at::Tensor>> &call,
                                     at::TensorList tensors, const at::Scalar &ord,
                                     OptionalType dtype);
// The sum of |x|^ord.
at::Tensor sum_of_powers(const TensorCall &call, const at::Tensor &x, const at::Scalar &ord,
                         at::OptionalIntArrayRef dim, bool keepdim,
                         std::optional<at::ScalarType> dtype);
std::vector<at::Tensor> sums_of_powers(const Call<std::vector<at::Tensor>> &call,
                                       at::TensorList tensors, const at::Scalar &ord,
                                       std::optional<at::ScalarType> dtype);
at::Tensor dot(const TensorCall &call, const at::Tensor &x, const at::Tensor &y);

// scatters.cpp
at::Tensor index_add(const TensorCall &call, const at::Tensor &x, int64_t dim,
                     const at::Tensor &index, const at::Tensor &source, const at::Scalar &alpha);
at::Tensor index_reduce(const TensorCall &call, const at::Tensor &x, int64_t dim,
                        const at::Tensor &index, const at::Tensor &source, std::string_view reduce,
                        bool include_self);
at::Tensor scatter_add(const TensorCall &call, const at::Tensor &x, int64_t dim,
                       const at::Tensor &index, const at::Tensor &source);
at::Tensor scatter_reduce(const TensorCall &call, const at::Tensor &x, int64_t dim,
                          const at::Tensor &index, const at::Tensor &source,
                          std::string_view reduce, bool include_self);
at::Tensor scatter_source(const TensorCall &call, const at::Tensor &x, int64_t dim,
                          const at::Tensor &index, const at::Tensor &source,
                          std::string_view reduce);
at::Tensor scatter_value(const TensorCall &call, const at::Tensor &x, int64_t dim,
                         const at::Tensor &index, const at::Scalar &value, std::string_view reduce);
at::Tensor embedding_backward(const TensorCall &call, const at::Tensor &gradient,
                              const at::Tensor &indices, const c10::SymInt &rows,
                              const c10::SymInt &padding, bool scale_by_frequency);

// index_put.cpp
at::Tensor index_put(const TensorCall &call, const at::Tensor &x,
                     const c10::List<std::optional<at::Tensor>> &indices, const at::Tensor &values,
                     bool accumulate, bool unsafe);

}  // namespace vsum::aten
