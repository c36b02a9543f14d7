/* Where the kernels for one output read their tiles, and where their total goes. kernels/sources
 * says how each source is read. */
#pragma once

#include "core/bounds.h"
#include "core/moments.h"
#include "cuda/params/dense.h"
#include "cuda/params/walk.h"

typedef enum vsum_source {
  kDense,
  kLongDense, /* the same, with loads that are not evict-first */
  kPaired,
  kList,
  kMasked,
  kGathered
} vsum_source;

/* The two dense inputs of a dot, which must be equally far from a 16-byte boundary. */
typedef struct vsum_paired {
  vsum_dense x;
  const void *y_body;
} vsum_paired;

enum { kListCapacity = 200 }; /* as many as fit the 4 KiB of parameters */

typedef struct vsum_entry {
  const void *data;
  uint64_t count;
} vsum_entry;

/* Many dense inputs of one type. They travel in the kernel's parameters, so they need no copy to
 * the device and a graph can capture them. */
typedef struct vsum_list {
  vsum_entry entries[kListCapacity];
  int size;
  unsigned first_tiles[kListCapacity + 1];
} vsum_list;

enum { kWalkedLoads = 4 }; /* the vectors in a batch of the next two */

/* Long runs of elements that lie side by side, at any alignment. The walk's x is the start of a
 * run, and its y counts the run's vectors. */
typedef struct vsum_masked {
  const void *aligned; /* the vector that holds the first element; offsets count from here */
  int64_t begin, end;  /* of all the elements. No load goes outside them. */
  int64_t length;      /* of a run */
  vsum_walk walk;
  vsum_axes axes;
} vsum_masked;

/* Any layout. A batch is one slot of 16 elements or, if no dimension is long enough for that, four
 * of 4. */
typedef struct vsum_gathered {
  const void *data;
  int slots_per_batch;
  vsum_walk walk;
  vsum_axes axes;
} vsum_gathered;

typedef struct vsum_sink {
  void *out;
  vsum_result result;
  int64_t times; /* as in vsum_layout */
  bool plain;    /* a sum, perhaps negated, into fp32 or fp64 */
} vsum_sink;

/* What each block of a first pass leaves in scratch memory. */
typedef struct vsum_block_bounds {
  vsum_interval *sums;
  unsigned count; /* 0 if there is no first pass */
} vsum_block_bounds;

/* Input that is already totals or moments. */
typedef struct vsum_totals {
  char *data;
  vsum_dtype dtype;
  bool clear;     /* leave the input zero */
  vsum_sink sink; /* for the first output */
  vsum_term term; /* these three are for moments */
  vsum_variance variance;
  int64_t part_gap; /* in words, from the real part's to the imaginary part's; or 0 */
  vsum_walk walk;
  vsum_axes axes;
} vsum_totals;

enum { kClipLoads = 4 }; /* the vectors that a thread of clip_kernel scales at once */
