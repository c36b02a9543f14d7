// Products of a sparse matrix and a dense one. Their gradients by the dense one are such products.
#include <ATen/ExpandUtils.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/addmm_ops.h>
#include <ATen/ops/addmv_ops.h>
#include <ATen/ops/mm_ops.h>

#include "row.h"
#include "weighted.h"

namespace vsum::aten {
namespace {

bool is_dense(const at::Tensor &x) {
  return x.layout() == at::kStrided;
}

bool is_plain_sparse(const at::Tensor &x) {
  const bool has_layout =
      x.layout() == at::kSparse || x.layout() == at::kSparseCsr || x.layout() == at::kSparseCsc;
  return has_layout && x.dim() == 2 && !x.dense_dim();
}

// The terms of matrix @ dense, or of its transpose's product.
Weighted terms_of(const at::Tensor &matrix, bool transposed, const at::Tensor &dense) {
  Weighted sum = {dense.stride(1) > 1 ? dense.contiguous() : dense};  // each row is read many times
  if (matrix.is_sparse()) {
    sum.index = matrix._indices()[transposed];
    sum.picks = matrix._indices()[!transposed];
    sum.weights = matrix._values();
    return sum;
  }
  const bool by_rows = matrix.layout() == at::kSparseCsr;
  const at::Tensor offsets = by_rows ? matrix.crow_indices() : matrix.ccol_indices();
  const at::Tensor others = by_rows ? matrix.col_indices() : matrix.row_indices();
  sum.weights = matrix.values();
  if (by_rows != transposed) {
    sum.offsets = offsets;
    sum.picks = others;
  } else {
    sum.index = others;
    sum.picks = target_of_each(others.size(0), offsets);
  }
  return sum;
}

// Whether the sum can be written straight to `out`.
bool can_take(const at::Tensor &out, const Weighted &sum, at::IntArrayRef sizes) {
  const auto shares = [&](const at::Tensor &read) {
    return read.defined() && out.is_alias_of(read);
  };
  return out.defined() && lies_beside(out, sum.source, sum.source.scalar_type()) &&
         out.sizes() == sizes && out.is_contiguous() && is_aligned(out) && !shares(sum.source) &&
         !shares(sum.weights) && !shares(sum.x);
}

// beta * x + alpha * a @ b, or undefined if the arguments do not fit. x may be undefined, and so
// may `out`, which is the result if that saves a copy.
at::Tensor sparse_product(const at::Tensor &x, const at::Tensor &a, const at::Tensor &b,
                          const at::Scalar &beta, const at::Scalar &alpha, const at::Tensor &out) {
  const at::ScalarType type = a.scalar_type();
  if (!is_rounded(type) || !lies_beside(b, a, type) || a.dim() != 2 || b.dim() != 2 ||
      a.size(1) != b.size(0) || alpha.isComplex() || beta.isComplex())
    return {};
  const int64_t sizes[] = {a.size(0), b.size(1)};
  if (x.defined() && !(lies_beside(x, a, type) && at::is_expandable_to(x.sizes(), sizes)))
    return {};
  const bool flips = is_dense(a), has_x = x.defined() && !beta.equal(0);
  const bool scales = std::abs(alpha.toDouble()) != 1 || (has_x && std::abs(beta.toDouble()) != 1);
  const at::ScalarType wide = scales ? type_of_weights(a) : type;
  Weighted sum = flips ? terms_of(b, true, a.t().to(wide)) : terms_of(a, false, b.to(wide));
  if (!scales && alpha.equal(-1)) sum.weights = sum.weights.neg();
  if (!scales && has_x) sum.x = (beta.equal(1) ? x : x.neg()).expand(sizes).transpose(0, flips);
  at::Tensor result = !flips && !scales && can_take(out, sum, sizes)
                          ? out
                          : On(sum.source)->empty({sizes[flips], sizes[!flips]}, wide);
  if (!sum.write(result)) return {};
  if (flips) result = result.t().contiguous();
  if (scales) result.mul_(alpha);
  if (scales && has_x) result.add_(x.to(wide).mul(beta));
  return result.to(type);
}

at::Tensor multiply(const TensorCall &call, const at::Tensor &x, const at::Tensor &a,
                    const at::Tensor &b, const at::Scalar &beta, const at::Scalar &alpha,
                    bool of_vector = false) {
  if (is_exact_already(a.scalar_type()) || !a.numel() || !b.numel()) return call.torchs();
  if ((x.defined() && !is_dense(x)) || (call.out && !is_dense(*call.out)) ||
      !(is_dense(a) ? is_plain_sparse(b) : is_plain_sparse(a) && is_dense(b))) {
    return call.refuse(Refusal::kSparseLayout);
  }
  at::Tensor result, out = call.out ? *call.out : at::Tensor();
  if (!of_vector) {
    result = sparse_product(x, a, b, beta, alpha, out);
  } else if (b.dim() == 1 && is_dense(b) && x.dim() <= 1) {
    result = sparse_product(x.unsqueeze(-1), a, b.unsqueeze(1), beta, alpha,
                            call.out ? out.unsqueeze(-1) : out);
  }
  if (!result.defined() || (call.out && !lies_beside(*call.out, result, result.scalar_type())))
    return call.refuse(Refusal::kArguments);
  if (of_vector) result = result.squeeze(1);
  if (!call.out) return result;
  if (call.out->is_same(x) && x.sizes() != result.sizes()) return call.torchs();
  at::native::resize_output(*call.out, result.sizes());
  return call.out->copy_(result);
}

// Each layout's key needs a kernel of its own, which remembers what it has displaced.
template <c10::DispatchKey kLayout>
struct Sparse {
  static at::Tensor addmm(const TensorCall &call, const at::Tensor &x, const at::Tensor &a,
                          const at::Tensor &b, const at::Scalar &beta, const at::Scalar &alpha) {
    return multiply(call, x, a, b, beta, alpha);
  }

  static at::Tensor addmv(const TensorCall &call, const at::Tensor &x, const at::Tensor &a,
                          const at::Tensor &b, const at::Scalar &beta, const at::Scalar &alpha) {
    return multiply(call, x, a, b, beta, alpha, /*of_vector=*/true);
  }

  // torch turns a dense matrix times a sparse one into addmm, and chooses the result's strides.
  static at::Tensor mm(const TensorCall &call, const at::Tensor &a, const at::Tensor &b) {
    return is_dense(a) ? call.torchs() : multiply(call, {}, a, b, 0, 1);
  }

  template <class Op, auto kKernel>
  static Row row() {
    Row row = replace<Op, kKernel>(Kind::kSparse);
    row.layout = kLayout;
    return row;
  }
};

}  // namespace

std::vector<Row> sparse_rows() {
  namespace ops = at::_ops;
  using Listed = Sparse<c10::DispatchKey::Sparse>;
  using Compressed = Sparse<c10::DispatchKey::SparseCsr>;
  return {
      Listed::row<ops::mm, Listed::mm>(),
      Listed::row<ops::addmm, Listed::addmm>(),
      Listed::row<ops::addmm_, Listed::addmm>(),
      Listed::row<ops::addmm_out, Listed::addmm>(),
      Compressed::row<ops::mm, Compressed::mm>(),
      Compressed::row<ops::addmm, Compressed::addmm>(),
      Compressed::row<ops::addmm_out, Compressed::addmm>(),
      Compressed::row<ops::addmv_out, Compressed::addmv>(),
  };
}

}  // namespace vsum::aten
