/* A reduction whose arguments have been checked, as the engines get it. */
#pragma once

#include "core/finish.h"
#include "core/layout.h"

typedef struct vsum_job {
  const vsum_reduction *reduction;
  vsum_term term;   /* for input that is totals, the value */
  int64_t layouts;  /* 1, or one for each input of a list */
  int64_t outputs;  /* there is nothing to do if this is 0 */
  bool of_totals;   /* its input is totals, not numbers */
  vsum_dtype total; /* the narrowest total that holds every input's terms */
  vsum_result result;
} vsum_job;
