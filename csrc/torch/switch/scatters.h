// What the scatter sums' kernels share with index_put's.
#pragma once

#include <ATen/MemoryOverlap.h>

#include "../scatter.h"
#include "call.h"

namespace vsum::aten {

// What torch asks of a tensor that is written and one that is read.
inline bool lie_apart(const at::Tensor &written, const at::Tensor &read) {
  const at::MemOverlapStatus status = at::get_overlap_status(written, read);
  return status != at::MemOverlapStatus::Full && status != at::MemOverlapStatus::Partial;
}

// Empty if the arguments break torch's rules.
inline std::optional<Scatter> checked_scatter(Names names, const at::Tensor &x, int64_t dim,
                                              const at::Tensor &index, const at::Tensor &source) {
  std::optional<Scatter> scatter;
  passes([&] { scatter.emplace(names, x, dim, index, source); });
  return scatter;
}

// Returns false, with no term added, for an index out of range on the CPU, an `out` that overlaps
// itself, or too many elements.
inline bool try_to_write(const Scatter &scatter, const at::Tensor &x, const at::Tensor &out,
                         vsum_strays strays = {}) {
  const vsum_status status = scatter.write_floats(x, out, strays);
  if (status == VSUM_ERROR_INDEX || status == VSUM_ERROR_SHAPE || status == VSUM_ERROR_TOO_LARGE) {
    return false;
  }
  check(status);
  return true;
}

}  // namespace vsum::aten
