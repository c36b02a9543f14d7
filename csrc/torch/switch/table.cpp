// The operators that the switch makes exact. Its tests and the list in its docs follow this table.
#include <ATen/core/Tensor.h>  // which the operators' headers rely on
#include <ATen/ops/_foreach_norm_ops.h>
#include <ATen/ops/_index_put_impl_ops.h>
#include <ATen/ops/dot_ops.h>
#include <ATen/ops/embedding_dense_backward_ops.h>
#include <ATen/ops/index_add_ops.h>
#include <ATen/ops/linalg_vector_norm_ops.h>
#include <ATen/ops/mean_ops.h>
#include <ATen/ops/nansum_ops.h>
#include <ATen/ops/scatter_add_ops.h>
#include <ATen/ops/scatter_ops.h>
#include <ATen/ops/scatter_reduce_ops.h>
#include <ATen/ops/std_mean_ops.h>
#include <ATen/ops/std_ops.h>
#include <ATen/ops/sum_ops.h>
#include <ATen/ops/var_mean_ops.h>
#include <ATen/ops/var_ops.h>
#include <ATen/ops/vdot_ops.h>

#include "kernels.h"
#include "row.h"

namespace vsum::aten {

namespace {

std::vector<Row> sum_rows() {
  namespace ops = at::_ops;
  return {
      replace<ops::sum_dim_IntList, sum_or_mean<VSUM_SUM>>(),
      replace<ops::sum_IntList_out, sum_or_mean<VSUM_SUM>>(),
      follows("aten::sum"),
      follows("aten::sum", "out"),

      replace<ops::nansum, sum_or_mean<VSUM_SUM, true>>(),
      replace<ops::nansum_out, sum_or_mean<VSUM_SUM, true>>(),

      replace<ops::mean_dim, sum_or_mean<VSUM_MEAN>>(),
      replace<ops::mean_out, sum_or_mean<VSUM_MEAN>>(),
      follows("aten::mean"),
      follows("aten::mean", "dtype_out"),

      replace<ops::var_correction, spread<VSUM_VAR>>(),
      replace<ops::var_correction_out, spread<VSUM_VAR>>(),
      replace<ops::std_correction, spread<VSUM_STD>>(),
      replace<ops::std_correction_out, spread<VSUM_STD>>(),
      replace<ops::var_mean_correction, spread_and_mean<VSUM_VAR>>(),
      replace<ops::std_mean_correction, spread_and_mean<VSUM_STD>>(),
      follows("aten::var_mean", "correction_out"),
      follows("aten::std_mean", "correction_out"),

      replace<ops::dot, dot>(),
      replace<ops::vdot, dot>(),
      follows("aten::dot", "out"),
      follows("aten::vdot", "out"),

      replace<ops::linalg_vector_norm, vector_norm>(),
      replace<ops::linalg_vector_norm_out, vector_norm>(),
      replace<ops::_foreach_norm_Scalar, norm_of_each>(),
      follows("aten::_foreach_norm", "Scalar_out"),
      follows("aten::norm", "Scalar"),
      follows("aten::norm", "ScalarOpt_dtype"),
      follows("aten::norm", "ScalarOpt_dim"),
      follows("aten::norm", "ScalarOpt_dim_dtype"),
      follows("aten::norm", "out"),
      follows("aten::norm", "dtype_out"),

      replace<ops::index_add, index_add>(),
      replace<ops::index_add_, index_add>(),
      replace<ops::index_add_out, index_add>(),

      replace<ops::scatter_add, scatter_add>(),
      replace<ops::scatter_add_, scatter_add>(),
      replace<ops::scatter_add_out, scatter_add>(),
      replace<ops::scatter_reduce_two, scatter_reduce>(),
      replace<ops::scatter_reduce__two, scatter_reduce>(),
      replace<ops::scatter_reduce_two_out, scatter_reduce>(),
      replace<ops::scatter_reduce, scatter_source>(),
      replace<ops::scatter__reduce, scatter_source>(),
      replace<ops::scatter_reduce_out, scatter_source>(),
      replace<ops::scatter_value_reduce, scatter_value>(),
      replace<ops::scatter__value_reduce, scatter_value>(),
      replace<ops::scatter_value_reduce_out, scatter_value>(),

      replace<ops::_index_put_impl_, index_put>(),
      follows("aten::_index_put_impl"),
      follows("aten::index_put"),
      follows("aten::index_put", "out"),
      follows("aten::index_put_"),
      follows("aten::_unsafe_index_put"),
      follows("aten::_unsafe_masked_index_put_accumulate"),

      replace<ops::embedding_dense_backward, embedding_backward>(),
      follows("aten::embedding_dense_backward", "out"),
  };
}

}  // namespace

const std::vector<Row> &table() {
  // Never destroyed, because another thread may be in a kernel as the process exits.
  static const auto *const rows = [] {
    auto *const all = new std::vector<Row>(sum_rows());
    for (const auto &more :
         {cumsum_rows(), map_rows(), weighted_rows(), indexed_rows(), composed_rows()})
      all->insert(all->end(), more.begin(), more.end());
    return all;
  }();
  return *rows;
}

}  // namespace vsum::aten
