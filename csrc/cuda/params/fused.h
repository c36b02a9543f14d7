/* The parameters of kernels/fused. */
#pragma once

#include "core/bounds.h"
#include "cuda/params/block.h"
#include "cuda/params/walk.h"
#include "vsum_fused.h"

enum { kLanesOfDot = 8, kLanesOfBag = 16, kLossesAtOnce = 4, kDifferencesAtOnce = 8 };

enum { kMostNorms = 160 }; /* as many as fit the 4 KiB of parameters */

typedef struct vsum_listed_norms {
  vsum_normed arrays[kMostNorms];
  vsum_result result;
} vsum_listed_norms;

/* What the blocks of a large loss leave in scratch memory: bounds on their terms and weights. */
typedef struct vsum_loss_parts {
  vsum_bounds (*sums)[2];
  unsigned count;
} vsum_loss_parts;

typedef struct vsum_complex_variance {
  const char *data;
  char *out;
  vsum_result result;
  int64_t correction, repeats;
  int team_bits;
  vsum_walk outputs, terms;
  vsum_axes axes;
} vsum_complex_variance;
