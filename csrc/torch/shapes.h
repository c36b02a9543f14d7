// The shapes of a reduction's arguments and result, whose sizes may be symbolic.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>

namespace vsum {

constexpr int64_t kMostDims = 64;  // the bits of vsum_reduction::kept

inline uint64_t kept_dims(at::OptionalIntArrayRef dim, int64_t ndim) {
  if (!dim || dim->empty()) return 0;
  TORCH_CHECK(ndim <= kMostDims, "vsum: x has ", ndim, " dimensions, and dim takes at most ",
              kMostDims, "; squeeze() or flatten() some");
  const int64_t range = std::max<int64_t>(ndim, 1);  // a 0-d tensor takes 0 and -1
  uint64_t reduced = 0;
  for (const int64_t given : *dim) {
    TORCH_CHECK_INDEX(given >= -range && given < range, "vsum: dim ", given,
                      " is out of range; use one in [", -range, ", ", range - 1, "]");
    const int64_t d = given < 0 ? given + range : given;
    TORCH_CHECK(!(reduced >> d & 1), "vsum: dim ", d,
                " appears multiple times in the list of dims; name each once");
    reduced |= uint64_t{1} << d;
  }
  return ~reduced & ~uint64_t{0} >> (kMostDims - range);
}

inline c10::SymDimVector shape_of_result(c10::SymIntArrayRef sizes, uint64_t kept, bool keepdim) {
  c10::SymDimVector shape;
  for (const c10::SymInt &size : sizes) {
    if (kept & 1 || keepdim) shape.push_back(kept & 1 ? size : 1);
    kept >>= 1;
  }
  return shape;
}

inline c10::SymDimVector broadcast_shape(const at::Tensor &x, const at::Tensor &y) {
  const bool x_leads = x.dim() >= y.dim();
  c10::SymDimVector shape((x_leads ? x : y).sym_sizes());
  const c10::SymIntArrayRef shorter = (x_leads ? y : x).sym_sizes();
  c10::SymInt *size = shape.end() - shorter.size();
  for (const c10::SymInt &other : shorter) {
    if (TORCH_GUARD_OR_FALSE(size->sym_eq(1))) {
      *size = other;
    } else if (!TORCH_GUARD_OR_FALSE(other.sym_eq(1))) {
      TORCH_SYM_CHECK(size->sym_eq(other), "vsum: x has shape ", x.sym_sizes(), " and y has shape ",
                      y.sym_sizes(), ", which do not broadcast; make each size equal, or 1");
    }
    ++size;
  }
  return shape;
}

inline void check_broadcasts(const at::Tensor &where, const at::Tensor &x) {
  const auto refusal = [&] {
    return c10::str("vsum: where has shape ", where.sym_sizes(),
                    ", which does not broadcast to x's, ", x.sym_sizes(),
                    "; give it no more dimensions than x, and from the last, x's sizes or 1");
  };
  TORCH_CHECK(where.dim() <= x.dim(), refusal());
  for (int64_t d = -where.dim(); d < 0; ++d) {
    const c10::SymInt size = where.sym_size(d);
    if (!TORCH_GUARD_OR_FALSE(size.sym_eq(1)))
      TORCH_SYM_CHECK(size.sym_eq(x.sym_size(d)), refusal());
  }
}

// The strides of `where`, expanded to x's sizes and then to the two parts of a complex number.
inline c10::DimVector expanded_strides(const at::Tensor &where, const at::Tensor &x) {
  c10::DimVector strides(x.dim() + 1, 0);
  for (int64_t d = -where.dim(); d < 0; ++d) {
    if (where.size(d) != 1) strides[x.dim() + d] = where.stride(d);
  }
  return strides;
}

}  // namespace vsum
