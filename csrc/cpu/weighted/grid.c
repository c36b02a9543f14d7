/* The gradient of a sampling's grid. */
#include "cpu/loops/loops.h"
#include "cpu/plan/threads.h"
#include "cpu/weighted/weighted.h"

/* The usual samplings of fp32 get loops of their own. */
static inline void write_share(vsum_parts *parts, int32_t part) {
  const vsum_weighted_job *job = parts->work;
  const vsum_grid_gradient own = job->sampling;
  const vsum_grid_kind kind = job->kind;
  const int64_t samples = own.grid.samples, count = own.grid.members * samples,
                end = vsum_share(count, 1, part + 1, parts->count);
  for (int64_t i = vsum_share(count, 1, part, parts->count); i < end; ++i) {
    if (kind.mode == VSUM_SAMPLE_LINEAR && kind.axes == 2 && kind.dtype == VSUM_F32) {
      vsum_write_grid_gradient(&own, (vsum_grid_kind){VSUM_F32, 2, VSUM_SAMPLE_LINEAR}, i / samples,
                               i % samples);
    } else {
      vsum_write_grid_gradient(&own,
                               (vsum_grid_kind){kind.dtype, kind.axes == 2 ? 2 : 3, kind.mode},
                               i / samples, i % samples);
    }
  }
}

#ifdef __x86_64__
/* Otherwise each fused product is a call. */
static __attribute__((flatten, target("avx2,fma"))) void write_share_fused(vsum_parts *parts,
                                                                           int32_t part) {
  write_share(parts, part);
}
#else
#define write_share_fused write_share
#endif

void vsum_grid_gradient_on_cpu(const vsum_weighted_job *job, const vsum_threads *threads) {
  enum { TERMS_PER_SAMPLE = 16 }; /* in the time that each takes, besides its channels */
  const vsum_grid_gradient *own = &job->sampling;
  const int64_t terms = own->grid.members * own->grid.samples * (own->channels + TERMS_PER_SAMPLE);
  vsum_run_parts(threads, vsum_parts_for(threads, terms),
                 vsum_current_loops() == &vsum_portable_loops ? write_share : write_share_fused,
                 (void *)job);
}
