// What each CUDA engine offers to member.cuh, which chooses between them.
#pragma once

#include "core/job.h"
#include "cuda/finish/sink.cuh"
#include "cuda/launch.cuh"
#include "cuda/library_tuning.cuh"
#include "cuda/sources/list.cuh"

namespace vsum {

// f32/: the sum of all of an fp32 or 16-bit input, in any layout. One launch.
vsum_status f32_sum(const Launch &launch, const vsum_layout &layout, Sink sink);
vsum_status f32_sum(const Launch &launch, const Members &members, Sink sink);

// wide/: the sum of all the fp64 values, squares or products of dense input. One launch.
bool wide_takes(const vsum_layout &layout);
vsum_status wide_sum(const Launch &launch, const vsum_layout &layout, Sink sink);
vsum_status wide_sum(const Launch &launch, vsum_term term, const Members &members, Sink sink);

// groups/: anything. At most two launches; if it adds one output to a total, one and no scratch.
struct GroupJob {
  const vsum_layout &layout;
  vsum_dtype total;
  vsum_result result;
  int64_t times;  // as in Sink
};
// Whether the one output has so few terms that this engine is faster than the wide one.
bool groups_round_sooner(const vsum_layout &layout);
size_t groups_scratch_size(const Launch &launch, const GroupJob &job);
vsum_status groups_reduce(const Launch &launch, const GroupJob &job, void *scratch);

// finish/: input that is already totals. With `clear`, it is left zero. One launch.
vsum_status finish_totals(void *stream, const vsum_layout &layout, vsum_result result, bool clear);

}  // namespace vsum
