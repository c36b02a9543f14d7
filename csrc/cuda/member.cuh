// Chooses the engine for one input. It runs on the host.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "cuda/engines.cuh"

namespace vsum {

enum class Engine { kF32, kWide, kGroups };

inline bool is_for_f32(vsum_term term, vsum_dtype dtype) {
  return term == VSUM_TERM_VALUE && vsum_is_f32_or_half(dtype);
}

// A kept dimension that only repeats the input comes last. Moved to its place in the output, it has
// neighbouring threads share their loads, and write side by side.
inline void order_repeated_outputs(vsum_dims *kept) {
  const auto step = [](const vsum_dim &dim) { return std::abs(dim.strides[VSUM_OUT]); };
  for (vsum_dim *dim = kept->dims; dim != kept->dims + kept->ndim; ++dim) {
    if (dim->strides[VSUM_X]) continue;
    const auto is_coarser = [&](const vsum_dim &other) { return step(other) > step(*dim); };
    std::rotate(std::find_if(kept->dims, dim, is_coarser), dim, dim + 1);
  }
}

// One input of a job, or a dot's two, and the engine for it.
struct Member {
  vsum_layout layout;
  Engine engine = Engine::kGroups;
  int64_t times;  // as in Sink

  // NOLINTNEXTLINE(clang-analyzer-optin.cplusplus.UninitializedObject): it fills what is used
  Member(const vsum_job &job, int64_t i) {
    vsum_make_layout(job.reduction, job.term, i, &layout);
    times = layout.times;
    const bool rounds = job.layouts == 1 && !vsum_is_total(job.result.dtype);
    if (job.outputs != 1) {
      order_repeated_outputs(&layout.kept);
    } else if (is_for_f32(job.term, layout.dtypes[VSUM_X])) {
      engine = Engine::kF32;
    } else if (wide_takes(layout) && !(rounds && groups_round_sooner(layout))) {
      engine = Engine::kWide;
    }
  }

  bool can_share_a_launch() const {
    return engine != Engine::kGroups && std::abs(times) == 1 && vsum_is_dense(&layout);
  }

  vsum_status run(const Launch &launch, vsum_dtype total, vsum_result result, void *scratch) const {
    const Sink sink = {layout.out, result, times};
    switch (engine) {
      case Engine::kF32:
        return f32_sum(launch, layout, sink);
      case Engine::kWide:
        return wide_sum(launch, layout, sink);
      case Engine::kGroups:
        break;
    }
    return groups_reduce(launch, {layout, total, result, times}, scratch);
  }
};

}  // namespace vsum
