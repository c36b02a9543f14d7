/* A *walk* is an offset calculator: it maps a number to the offsets of an element, in any
 * dimensions.
 *
 * That takes a division for each dimension, which is too much for one load. So one dimension is
 * *folded*: it is cut into chunks, and each chunk into a few equal parts. A *slot* is the same
 * place in every part of a chunk, so its elements are a fixed step apart, and share one set of
 * divisions. A part is about as wide as a block, so a block's loads are neighbours, and go through
 * memory in order.
 *
 * A row of 2,000 folded into 4 parts has 2 chunks, and parts 256 wide. Slot 3 has elements 3, 259,
 * 515 and 771. Slot 500 is place 244 of the second chunk, and has 1,268, 1,524 and 1,780. Its
 * fourth would be 2,036, but its *room*, 2,000 - 1,268, says that the row ends before that. */
#pragma once

#include "core/layout.h"

/* In elements, for each array of a vsum_dim. */
typedef struct vsum_offsets {
  int64_t of[VSUM_ARRAYS];
} vsum_offsets;

/* A folded walk has no output, so it keeps the index along the folded dimension in that place. */
enum { kInFold = VSUM_OUT };

/* A dimension after the first. It adds q * weights, where q is the number divided by all the sizes
 * before it. With sizes (5, 3) and strides (1, 8), number 13 is index (3, 2), at offset 19. The
 * first dimension adds 13 * 1, as if it never ended. The second has q = 2, and its weight 8 - 5 * 1
 * takes back the excess, so no remainder is needed: 13 + 2 * 3 = 19. */
typedef struct vsum_axis {
  uint64_t reciprocal; /* of the size before: 2^(64 + shift) / size, rounded up */
  uint32_t reciprocal32;
  int shift;
  vsum_offsets weights;
} vsum_axis;

/* The walks of one kernel share these, as its parameters must fit 4 KiB. */
typedef struct vsum_axes {
  int count;
  vsum_axis axes[VSUM_MAX_DIMS];
} vsum_axes;

typedef struct vsum_walk {
  uint64_t slots;
  vsum_offsets strides; /* of the first dimension */
  int first_axis, end_axis;
  vsum_offsets step; /* from one of a slot's elements to the next */
  int64_t folded_size;
  int chunk_size;
  uint32_t per_width; /* 2^31 / the width of a part, rounded up */
} vsum_walk;
