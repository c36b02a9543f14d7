/* Elements side by side: a *head* up to the first cache line's edge, a *body* of whole vectors,
 * and a *tail*.
 *
 * 5,001 floats that start 8 bytes into a line have a head of 30, 1,242 vectors and a tail of 3.
 * With 2 loads, a tile is 512 vectors, and thread 7 takes vectors 7 and 263 of each. Threads 0 to
 * 29 also take the head with tile 0, and threads 253 to 255 the tail with tile 2. */
#pragma once

#include "cuda/params/block.h"

enum { kLineBytes = 128 };
static_assert(kLineBytes + kVectorBytes <= kThreads, "a thread for each element of head and tail");

typedef struct vsum_dense {
  const void *body;
  unsigned full_tiles; /* of the body */
  int last_vectors;    /* in the tile after them */
  int head, tail;
} vsum_dense;

/* For elements of `size` bytes, of which each thread loads `loads` vectors at once. */
VSUM_INLINE vsum_dense vsum_dense_of(const void *data, uint64_t count, unsigned size,
                                     unsigned loads) {
  const unsigned gap = (unsigned)((0 - (uintptr_t)data) % kLineBytes) / size;
  const unsigned head = gap < count ? gap : (unsigned)count;
  const unsigned per_vector = kVectorBytes / size, per_tile = kThreads * loads;
  const uint64_t vectors = (count - head) / per_vector;
  const vsum_dense dense = {(const char *)data + head * size, (unsigned)(vectors / per_tile),
                            (int)(vectors % per_tile), (int)head,
                            (int)((count - head) % per_vector)};
  return dense;
}

VSUM_INLINE unsigned vsum_tiles_in(vsum_dense dense) {
  return dense.full_tiles + (dense.last_vectors || dense.tail || !dense.full_tiles);
}
