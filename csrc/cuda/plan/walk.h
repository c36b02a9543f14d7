/* Makes the walks that params/walk.h explains. */
#pragma once

#include "cuda/params/walk.h"

/* A walk with one element in each slot. It adds its axes to `axes`. */
vsum_walk vsum_make_walk(const vsum_dims *dims, vsum_axes *axes);

typedef struct vsum_fold {
  int dim, parts;
  int64_t width, chunks; /* a part's width */
  int64_t fill;          /* the share of the slots' places that hold an element, in 256ths */
} vsum_fold;

/* The innermost dimension that folds well into this many parts, or else the one that folds best. */
vsum_fold vsum_best_fold(const vsum_dims *dims, int parts);
vsum_walk vsum_make_folded_walk(const vsum_dims *dims, vsum_fold fold, vsum_axes *axes);

/* Copies only the dimensions that are in use. */
void vsum_copy_dims(const vsum_dims *from, vsum_dims *to);
