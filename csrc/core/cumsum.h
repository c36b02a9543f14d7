/* A running sum whose arguments have been checked, as the engines get it. */
#pragma once

#include "core/layout.h"

typedef struct vsum_cumsum_job {
  const char *x;
  char *out;
  vsum_dtype dtype, out_dtype;
  vsum_dim along;  /* a *line* is the elements along this, which share a running sum */
  vsum_dims lines; /* in the order of their outputs; there is nothing to do if they count 0 */
} vsum_cumsum_job;

/* Whether neighbouring lines lie closer together than a line's elements do. It goes by the outputs,
 * since scattered stores cost more than scattered loads. */
static inline bool vsum_has_columns(const vsum_cumsum_job *job) {
  return job->lines.count > 1 && vsum_rank_of(job->lines.dims[0].strides[VSUM_OUT]) <
                                     vsum_rank_of(job->along.strides[VSUM_OUT]);
}
