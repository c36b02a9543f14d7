/* A reduction whose arguments have been checked, as the engines get it. */
#pragma once

#include "core/layout.h"
#include "core/moments.h"

typedef struct vsum_job {
  vsum_reduction reduction;
  vsum_term term;     /* for input that is totals and not moments, the value */
  int64_t layouts;    /* 1, or one for each input of a list */
  int64_t outputs;    /* there is nothing to do if this is 0 */
  bool of_totals;     /* its input is totals, not numbers */
  vsum_dtype total;   /* the narrowest total that holds every input's terms */
  vsum_result result; /* if elements are left out, each output has a divisor of its own */
  vsum_variance variance;
} vsum_job;
