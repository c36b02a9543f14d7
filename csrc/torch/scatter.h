// index_add and scatter_add: torch's rules for their arguments, and the one vsum_scatter of both.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>

#include <algorithm>

#include "backend.h"
#include "checks.h"
#include "kernels.h"

namespace vsum {

// A 0-d tensor counts as one of one element.
inline int64_t rank_of(const at::Tensor &tensor) {
  return std::max<int64_t>(tensor.dim(), 1);
}

inline c10::SymInt size_of(const at::Tensor &tensor, int64_t d) {
  return tensor.dim() ? tensor.sym_size(d) : 1;
}

// One argument as the C ABI takes it. Complex numbers gain a last dimension of two.
class Operand {
 public:
  // Takes `sizes` from the tensor's first element on, with `strides` counted in its elements.
  Operand(const at::Tensor &tensor, at::IntArrayRef sizes, at::IntArrayRef strides, bool pairs)
      : tensor_(tensor), sizes_(sizes), strides_(strides) {
    strides_.resize(sizes.size());
    if (!pairs) return;
    for (int64_t &stride : strides_) stride <<= tensor.is_complex();
    sizes_.push_back(2);
    strides_.push_back(tensor.is_complex());
  }

  vsum_tensor described() const {
    return {tensor_.const_data_ptr(),
            dtype_of(tensor_.scalar_type()),
            0,
            static_cast<int64_t>(sizes_.size()),
            sizes_.data(),
            strides_.data()};
  }

 private:
  const at::Tensor &tensor_;
  c10::DimVector sizes_, strides_;
};

// Whether the bytes from one tensor's first element to its last meet the other's.
inline bool may_share_memory(const at::Tensor &a, const at::Tensor &b) {
  const auto begin = [](const at::Tensor &t) {
    return reinterpret_cast<uintptr_t>(t.const_data_ptr());
  };
  const auto end = [&](const at::Tensor &t) {
    return begin(t) + at::detail::computeStorageNbytes(t.sizes(), t.strides(), t.itemsize());
  };
  return begin(a) < end(b) && begin(b) < end(a);
}

// The arguments of one call, which the constructor checks.
class Scatter {
 public:
  Scatter(Names names, const at::Tensor &x, int64_t dim, const at::Tensor &index,
          const at::Tensor &source)
      : slices_(names == Names::kSlices),
        source_name_(slices_ ? "source" : "src"),
        x_(x),
        index_(index),
        source_(source),
        dim_(dim < 0 ? dim + rank_of(x) : dim) {
    check_plain(x, "x");
    check_beside_x(index, "index");
    check_beside_x(source, source_name_);
    TORCH_CHECK_INDEX(dim_ >= 0 && dim_ < rank_of(x), "vsum: dim ", dim,
                      " is out of range; use one in [", -rank_of(x), ", ", rank_of(x) - 1, "]");
    check_value_types();
    // torch's scatter_add asks nothing more of an empty index.
    if (!slices_ && TORCH_GUARD_OR_FALSE(index.sym_numel().sym_eq(0))) return;
    TORCH_CHECK(index.scalar_type() == at::kLong || index.scalar_type() == at::kInt,
                "vsum: index has dtype ", name_of(index.scalar_type()),
                ", but must be int64 or int32; use index.long()");
    slices_ ? check_shapes_of_slices() : check_shapes_of_elements();
  }

  void check_writing() const {
    TORCH_CHECK(!x_.is_inference() || c10::InferenceMode::is_enabled(),
                "vsum: x is an inference tensor; write it inside inference mode, or clone it");
    if (x_.is_meta()) return;
    TORCH_CHECK(at::has_internal_overlap(x_) != at::MemOverlap::Yes,
                "vsum: x is expanded, so its elements share memory; use x.clone()");
    check_apart_from_x(index_, "index");
    check_apart_from_x(source_, source_name_);
  }

  // `out` is x, or like x and apart from it. Neither is lazily negated or conjugated.
  void write(const at::Tensor &x, const at::Tensor &out) const {
    if (is_of_integers()) {
      write_integers(x, out);
      return;
    }
    const vsum_status status = write_floats(x, out);
    if (status == VSUM_ERROR_INDEX) check_indices();
    check(status);
  }

  // As write(), for floating and complex types. It returns the library's status and raises none.
  vsum_status write_floats(const at::Tensor &x, const at::Tensor &out,
                           vsum_strays strays = {}) const {
    return is_aligned(out) ? write_aligned(x, out, strays) : write_unaligned(x, out);
  }

 private:
  // From this many targets for each term, a copy and a sum in place need less than one pass does.
  static constexpr int64_t kSparseTargets = 8;

  vsum_status write_aligned(const at::Tensor &x, const at::Tensor &out, vsum_strays strays) const {
    const at::Tensor index = readable(index_, out), source = readable(source_, out);
    const c10::DimVector whole = sizes_of(x);
    c10::DimVector sizes = sizes_of(slices_ ? source : index), index_strides(index.strides());
    if (slices_) {
      index_strides.assign(whole.size(), 0);
      if (index.dim()) index_strides[dim_] = index.stride(0);
    }
    // An index that is smaller than x reaches only a corner of it.
    c10::DimVector corner = index.numel() ? sizes : whole;
    corner[dim_] = whole[dim_];
    const bool copies = !index.numel() || corner != whole || !is_aligned(x) ||
                        whole[dim_] / kSparseTargets >= sizes[dim_];
    if (copies && !out.is_same(x)) out.copy_(x);
    if (!index.numel()) return VSUM_OK;

    const at::Tensor &start = copies ? out : x;
    const bool pairs = x.is_complex();
    const Operand from(start, corner, start.strides(), pairs),
        to(out, corner, out.strides(), pairs);
    const Operand places(index, sizes, index_strides, pairs);
    const Operand terms(source, sizes, source.strides(), pairs);
    void *address = out.mutable_data_ptr();  // first, since a copy on write moves the data
    const vsum_scatter job = {sizeof job,
                              static_cast<int32_t>(dim_),
                              from.described(),
                              places.described(),
                              terms.described(),
                              address,
                              to.described().strides};
    return run_on<vsum_private_cpu_scatter_add, vsum_private_cuda_scatter_add>(x, &job, strays);
  }

  // In place, only the named elements are written, since other threads may be writing the rest.
  vsum_status write_unaligned(const at::Tensor &x, const at::Tensor &out) const {
    const at::Tensor sums = x.clone();
    if (const vsum_status status = write_aligned(sums, sums, {})) return status;
    if (!out.is_same(x)) out.copy_(x);
    if (!index_.numel()) return VSUM_OK;
    const at::Tensor index = index_.to(at::kLong);
    slices_ ? out.index_copy_(dim_, index, sums.index_select(dim_, index))
            : out.scatter_(dim_, index, sums.gather(dim_, index));
    return VSUM_OK;
  }

  static c10::DimVector sizes_of(const at::Tensor &tensor) {
    return tensor.dim() ? c10::DimVector(tensor.sizes()) : c10::DimVector(1, 1);
  }

  // torch takes an input whose elements lie among x's if it cannot tell that they overlap.
  static at::Tensor readable(const at::Tensor &input, const at::Tensor &out) {
    const bool copies =
        input.is_neg() || input.is_conj() || !is_aligned(input) || may_share_memory(input, out);
    return copies ? input.clone() : input;
  }

  bool is_of_integers() const {
    return c10::isIntegralType(x_.scalar_type(), /*includeBool=*/true);
  }

  void check_beside_x(const at::Tensor &tensor, const char *name) const {
    check_plain(tensor, name);
    TORCH_CHECK(tensor.device() == x_.device(), "vsum: ", name, " is on device ", tensor.device(),
                " but x is on ", x_.device(), "; use ", name, ".to(x.device)");
  }

  void check_apart_from_x(const at::Tensor &tensor, const char *name) const {
    const at::MemOverlapStatus status = at::get_overlap_status(x_, tensor);
    TORCH_CHECK(status != at::MemOverlapStatus::Full && status != at::MemOverlapStatus::Partial,
                "vsum: ", name, " shares memory with x, which is written; use ", name, ".clone()");
  }

  void check_value_types() const {
    const at::ScalarType type = x_.scalar_type();
    const vsum_dtype dtype = dtype_of(type);
    TORCH_CHECK(dtype == VSUM_F64 || vsum_is_f32_or_half(dtype) || is_of_integers(),
                "vsum: x has dtype ", name_of(type), ", which a scatter sum cannot have; use ",
                c10::isQIntType(type) ? "x.dequantize()" : "x.float()");
    TORCH_CHECK(source_.scalar_type() == type, "vsum: ", source_name_, " has dtype ",
                name_of(source_.scalar_type()), " but x has ", name_of(type), "; use ",
                source_name_, ".to(x.dtype)");
  }

  void check_shapes_of_slices() const {
    TORCH_CHECK_INDEX(index_.dim() <= 1, "vsum: index has shape ", index_.sym_sizes(),
                      ", but must be a vector; use index.flatten(), or vsum.scatter_add");
    c10::SymDimVector right(x_.sym_sizes());
    if (x_.dim()) right[dim_] = index_.sym_numel();
    c10::SymBool fits = source_.dim() == x_.dim();
    if (!x_.dim()) fits = fits & index_.sym_numel().sym_eq(1);
    for (int64_t d = 0; d < std::min(x_.dim(), source_.dim()); ++d) {
      fits = fits & source_.sym_size(d).sym_eq(right[d]);
    }
    TORCH_SYM_CHECK(fits, "vsum: source has shape ", source_.sym_sizes(), " and index has shape ",
                    index_.sym_sizes(), ", which do not fit x's ", x_.sym_sizes(),
                    "; give source x's sizes, but one slice along dim ", dim_, " for each index");
  }

  void check_shapes_of_elements() const {
    TORCH_CHECK(rank_of(index_) == rank_of(x_) && rank_of(source_) == rank_of(x_),
                "vsum: x, index and src have ", x_.dim(), ", ", index_.dim(), " and ",
                source_.dim(), " dimensions; give each as many, or for a vector of slices' ",
                "numbers use vsum.index_add");
    for (int64_t d = 0; d < rank_of(x_); ++d) {
      const c10::SymInt size = size_of(index_, d);
      TORCH_SYM_CHECK(size.sym_le(size_of(source_, d)), "vsum: index has shape ",
                      index_.sym_sizes(), ", which is larger than src's ", source_.sym_sizes(),
                      "; use src.expand_as(index), or a smaller index");
      if (d == dim_) continue;
      TORCH_SYM_CHECK(size.sym_le(size_of(x_, d)), "vsum: index has shape ", index_.sym_sizes(),
                      ", which is larger than x's ", x_.sym_sizes(), "; keep it within x in every ",
                      "dimension but ", dim_);
    }
  }

  // This waits for the device.
  void check_indices() const {
    const int64_t least = index_.min().item<int64_t>(), most = index_.max().item<int64_t>();
    const int64_t size = sizes_of(x_)[dim_];
    TORCH_CHECK_INDEX(least >= 0 && most < size, "vsum: index holds ", least < 0 ? least : most,
                      ", which is out of range; keep each at least 0 and below ", size,
                      ", x's size along dim ", dim_);
  }

  // torch's sums of integers are exact, but on the CPU they write until they meet a bad index.
  void write_integers(const at::Tensor &x, const at::Tensor &out) const {
    if (x.is_cpu() && index_.numel() && source_.numel()) check_indices();
    if (!out.is_same(x)) out.copy_(x);
    slices_ ? out.index_add_(dim_, index_, source_) : out.scatter_add_(dim_, index_, source_);
  }

  bool slices_;
  const char *source_name_;
  const at::Tensor &x_, &index_, &source_;
  int64_t dim_;
};

}  // namespace vsum
