// embedding_bag and its gradients. Arguments that do not fit together go to torch, for its error.
#include <ATen/core/Tensor.h>  // which the operators' headers rely on
#include <ATen/ops/_embedding_bag_dense_backward_ops.h>
#include <ATen/ops/_embedding_bag_forward_only_ops.h>
#include <ATen/ops/_embedding_bag_ops.h>
#include <ATen/ops/_embedding_bag_per_sample_weights_backward_ops.h>

#include "../kernels.h"
#include "row.h"
#include "weighted.h"

namespace vsum::aten {
namespace {

enum BagMode { kSumOfBag, kMeanOfBag, kMaxOfBag };

// The sums, each index's bag, each bag's size, and what only the maximum needs.
using Bags = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

bool are_vectors_for(const at::Tensor &table, const at::Tensor &indices, const at::Tensor &other,
                     const at::Tensor *weights) {
  return is_rounded(table.scalar_type()) && table.dim() == 2 && indices.dim() == 1 &&
         other.dim() == 1 && is_index_for(indices, table) && is_index_for(other, table) &&
         (!weights || (lies_beside(*weights, table, table.scalar_type()) &&
                       weights->sizes() == indices.sizes()));
}

// Each index's bag; the same with -1 for padding, if there is any; and each bag's size, for a mean.
struct Members {
  at::Tensor bags, targets, sizes;
};

Members members_on_cuda(const at::Tensor &given_indices, const at::Tensor &given_starts,
                        int64_t size_count, bool averages, int64_t padding) {
  const at::Tensor indices = aligned(given_indices.contiguous()),
                   starts = aligned(given_starts.contiguous());
  const at::ScalarType type = indices.scalar_type();
  const On on(indices);
  Members all = {on->empty(indices.sizes(), type),
                 padding < 0 ? at::Tensor() : on->empty(indices.sizes(), type),
                 on->empty(size_count, type)};
  const auto address = [](const at::Tensor &x) {
    return static_cast<char *>(x.defined() ? x.mutable_data_ptr() : nullptr);
  };
  run_fused<vsum_private_cuda_bags>(
      indices, vsum_bags{static_cast<const char *>(indices.const_data_ptr()),
                         static_cast<const char *>(starts.const_data_ptr()), indices.numel(),
                         starts.numel(), padding, dtype_of(type), averages, address(all.bags),
                         address(all.targets), address(all.sizes), size_count});
  return all;
}

// `bags` is empty if torch's kernel would list none.
Members members_on_cpu(const at::Tensor &indices, const at::Tensor &starts, const at::Tensor &bags,
                       int64_t size_count, bool averages, int64_t padding) {
  Members all = {bags, padding < 0 ? at::Tensor() : bags.masked_fill(indices.eq(padding), -1),
                 indices.new_zeros(size_count)};
  if (averages && padding >= 0) {
    all.sizes.index_add_(0, bags, indices.ne(padding).to(indices.scalar_type()));
  } else if (averages) {
    all.sizes.slice(0, 0, starts.size(0))
        .copy_(starts.diff(1, 0, std::nullopt, starts.new_full(1, indices.size(0))));
  }
  return all;
}

// The three other results have the sizes that torch traces.
template <bool kForwardOnly>
Bags sum_bags(const Call<Bags> &call, const at::Tensor &table, const at::Tensor &given_indices,
              const at::Tensor &offsets, bool, int64_t mode, bool,
              const std::optional<at::Tensor> &sample_weights, bool has_last_offset,
              int64_t padding) {
  if (mode == kMaxOfBag || !given_indices.numel() || !table.numel() ||
      offsets.numel() <= has_last_offset)
    return call.torchs();
  const at::Tensor *weights = given(sample_weights);
  const bool averages = mode == kMeanOfBag, on_cpu = table.is_cpu();
  if (!are_vectors_for(table, given_indices, offsets, weights) ||
      (mode != kSumOfBag && (!averages || weights)) ||
      (on_cpu && (offsets[0].item<int64_t>() ||
                  (has_last_offset && offsets[-1].item<int64_t>() != given_indices.size(0))))) {
    return call.refuse(Refusal::kArguments);
  }
  const at::ScalarType index_type =
      c10::promoteTypes(given_indices.scalar_type(), offsets.scalar_type());
  const int64_t count = offsets.size(0) - has_last_offset;
  const at::Tensor indices = given_indices.to(index_type),
                   starts = (has_last_offset ? offsets.slice(0, 0, count) : offsets).to(index_type);
  const bool lists_no_bags =
      !averages && padding < 0 && table.stride(1) == 1 && (!weights || weights->stride(0) == 1) &&
      (table.scalar_type() == at::kFloat || table.scalar_type() == at::kHalf);
  at::Tensor bags;
  if (on_cpu && !passes([&] {
        bags = lists_no_bags ? indices.new_empty(0) : target_of_each(indices.size(0), starts);
      }))
    return call.refuse(Refusal::kArguments);
  const int64_t size_count = on_cpu && !kForwardOnly ? count : offsets.size(0);
  const Members members = on_cpu
                              ? members_on_cpu(indices, starts, bags, size_count, averages, padding)
                              : members_on_cuda(indices, starts, size_count, averages, padding);

  Weighted sum = {table};
  sum.picks = indices;
  sum.averages = averages;
  if (weights) sum.weights = *weights;
  if (padding < 0) {
    sum.offsets = starts;
  } else {
    sum.index = members.targets;
    sum.strays = {false, true, -1};
  }
  const On on(table);
  const at::Tensor sums = on->empty({count, table.size(1)}, table.scalar_type());
  if (!sum.write(sums)) return call.refuse(Refusal::kArguments);
  return {sums, members.bags, members.sizes,
          on_cpu ? indices.new_zeros(count) : on->empty(0, index_type)};
}

at::Tensor bags_backward(const TensorCall &call, const at::Tensor &gradient,
                         const at::Tensor &indices, const at::Tensor &bags, const at::Tensor &sizes,
                         const at::Tensor &greatest, const c10::SymInt &rows,
                         bool scale_by_frequency, int64_t mode,
                         const std::optional<at::Tensor> &sample_weights, int64_t padding) {
  if (!gradient.numel() || !indices.numel()) return call.torchs();
  const at::Tensor *weights = given(sample_weights);
  if (!are_vectors_for(gradient, indices, bags, weights) || rows.expect_int() <= 0 ||
      (mode != kSumOfBag && (sizes.dim() != 1 || sizes.size(0) < gradient.size(0)))) {
    return call.refuse(Refusal::kArguments);
  }
  const at::Tensor result =
      On(gradient)->empty({rows.expect_int(), gradient.size(1)}, gradient.scalar_type());
  if (mode == kMaxOfBag) {
    const at::Tensor empty = sizes.slice(0, 0, gradient.size(0)).eq(0).unsqueeze(1);
    return result.zero_().scatter_add_(0, greatest.clamp_min(0), gradient.masked_fill(empty, 0));
  }
  Weighted sum = {gradient};
  sum.index = indices;
  sum.picks = bags;
  sum.averages = scale_by_frequency;
  sum.strays = {false, true, padding};
  if (weights) sum.weights = *weights;
  if (mode == kMeanOfBag)
    sum.weights = sizes.to(type_of_weights(gradient)).reciprocal_().index_select(0, bags);
  return sum.write(result) ? result : call.refuse(Refusal::kArguments);
}

// `out` gets the dots of x's and y's picked rows. The CPU gathers those a piece at a time.
void write_dots(const at::Tensor &x, const at::Tensor &x_picks, const at::Tensor &y,
                const at::Tensor &y_picks, const at::Tensor &out) {
  const vsum_dtype dtype = dtype_of(x.scalar_type());
  if (x.is_cuda()) {
    std::vector<at::Tensor> held;
    const auto address = [&](const at::Tensor &tensor) {
      return static_cast<const char *>(held.emplace_back(aligned(tensor)).const_data_ptr());
    };
    const auto rows = [&](const at::Tensor &matrix, const at::Tensor &picks) {
      const char *numbers = address(picks.contiguous()), *data = address(matrix);
      return vsum_picked_rows{data,
                              numbers,
                              dtype_of(picks.scalar_type()),
                              matrix.size(0),
                              held.back().stride(0),
                              held.back().stride(1)};
    };
    const vsum_row_dots dots = {
        rows(x, x_picks), rows(y, y_picks), dtype,
        out.numel(),      x.size(1),        static_cast<char *>(out.mutable_data_ptr())};
    run_fused<vsum_private_cuda_row_dots>(x, dots);
    return;
  }
  constexpr int64_t kElements = 1 << 20;
  const int64_t step = kElements / x.size(1) + 1;
  for (int64_t i = 0; i < out.size(0); i += step) {
    out.slice(0, i, i + step)
        .copy_(reduce(x.index_select(0, x_picks.slice(0, i, i + step)), VSUM_DOT, dtype,
                      at::IntArrayRef(1), false, y.index_select(0, y_picks.slice(0, i, i + step))));
  }
}

at::Tensor sample_weights_backward(const TensorCall &call, const at::Tensor &gradient,
                                   const at::Tensor &table, const at::Tensor &indices,
                                   const at::Tensor &offsets, const at::Tensor &given_bags,
                                   int64_t mode, int64_t padding) {
  if (!gradient.numel() || !indices.numel()) return call.torchs();
  if (!are_vectors_for(table, indices, offsets, nullptr) || mode != kSumOfBag ||
      gradient.dim() != 2 || !lies_beside(gradient, table, table.scalar_type()) ||
      gradient.size(1) != table.size(1) || !table.numel() ||
      (given_bags.numel() &&
       (!is_index_for(given_bags, table) || given_bags.sizes() != indices.sizes()))) {
    return call.refuse(Refusal::kArguments);
  }
  const at::Tensor bags =
      given_bags.numel() ? given_bags
                         : target_of_each(indices.size(0), offsets.slice(0, 0, gradient.size(0)));
  const at::Tensor result = table.new_empty(indices.sizes());
  write_dots(table, indices, gradient, bags, result);
  return padding < 0 ? result : result.masked_fill_(indices.eq(padding), 0);
}

}  // namespace

std::vector<Row> bag_rows() {
  namespace ops = at::_ops;
  return {
      replace<ops::_embedding_bag, sum_bags<false>>(Kind::kWeighted),
      replace<ops::_embedding_bag_forward_only, sum_bags<true>>(Kind::kWeighted),
      replace<ops::_embedding_bag_dense_backward, bags_backward>(Kind::kWeighted),
      replace<ops::_embedding_bag_per_sample_weights_backward, sample_weights_backward>(
          Kind::kWeighted),
  };
}

}  // namespace vsum::aten
