/* Where a scatter sum's terms and outputs are. core/scatter.h explains batches, targets and rows.
 *
 * A *key* is the number of a row of the result: one target of one member of the batch. A thread
 * reads a row in *vectors* of up to 16 bytes, and a *column* is the same vector of every row.
 * Offsets count whole vectors if all rows are aligned to them, and otherwise elements. */
#pragma once

#include "core/weighted.h"
#include "cuda/params/block.h"
#include "cuda/params/divider.h"
#include "cuda/params/walk.h"

typedef unsigned long long vsum_count; /* as atomicAdd takes it */

/* The arrays of each walk. */
enum { kOfIndex, kOfRow, kOfKey }; /* vsum_sources */
enum { kInX, kInOut, kInSource };  /* vsum_outputs */
enum { kOwnUnit, kOwnColumn };     /* vsum_gather. A unit is a key, or after those a piece. */

/* The rows of the source, numbered in the order of their addresses. */
typedef struct vsum_sources {
  const char *index, *data;
  int index_size;
  uint64_t targets, least_stray; /* the second is less only if an index cannot name them all */
  uint64_t target_stride;        /* keys from one target to the next */
  vsum_strays strays;
  int64_t first_offset, last_offset; /* from `data`, the lowest row, to row 0 and to the highest */
  vsum_walk walk;
  vsum_axes axes;
} vsum_sources;

/* The elements of the result.
 *
 * A vector's elements are neighbours if rows are aligned. If not, they are spread along the row's
 * first dimension, so that a warp still loads neighbours: a row of 101 fp32 has 26 vectors, vector
 * 2 has elements 2, 28, 54 and 80, and vector 25 has only 25, 51 and 77. */
typedef struct vsum_outputs {
  const char *x;
  char *out;
  int unit;                  /* the elements that an offset counts */
  int per_vector;            /* the most elements in a vector */
  vsum_offsets step;         /* in bytes, from one of those to the next */
  uint64_t run, run_vectors; /* the size of a row's first dimension, and its vectors */
  bool copies;               /* an output with no terms is copied from x */
  vsum_count *redone;        /* a count for tests, or null */
  vsum_walk keys, columns;   /* to the start of a key's row, and from there to one of its vectors */
  vsum_axes axes;
} vsum_outputs;

enum { kWordsOfAnyDoubts = 2 }; /* as scratch memory is dealt out by 16 bytes */

/* Scratch memory to be set to zero. `negative` words after those two become -0.0 instead. */
typedef struct vsum_clear {
  uint64_t *words;
  uint64_t count, negative;
} vsum_clear;

/* The method of rows: kernels/scatter/grouping.cuh and gather.cuh. */

enum {
  kGroupingAtOnce = 4, /* rows or keys, for each thread */
  kKeysInTile = kGroupingAtOnce * kThreads,
  kMostPiecesBits = 13 /* a group has at most 2^this pieces */
};

/* An array of 32-bit numbers, or of 64-bit ones where those might not do. */
typedef struct vsum_numbers {
  void *data;
  bool wide;
} vsum_numbers;

typedef struct vsum_long_group {
  uint64_t key, first_piece;
} vsum_long_group;

typedef struct vsum_counters {
  vsum_count claimed; /* places in the list */
  /* Long groups in the high half and their pieces in the low, so that both are numbered in one
   * order. To overflow a half would take a list of a terabyte. */
  vsum_count long_groups_and_pieces;
  vsum_count long_doubts; /* nonzero if an output of a long group is in doubt */
  vsum_count crowded;     /* nonzero if a group that reaches over several keys may be long */
} vsum_counters;

typedef struct vsum_grouping {
  /* When scalars are redone: a word that is zero if none is in doubt, and a bit for each of some
   * keys. */
  const vsum_count *any_wanted;
  const unsigned *wanted;
  uint32_t first_wanted, wanted_keys;
  uint64_t keys;
  uint64_t most_short; /* a group of more rows is *long*, and is cut into *pieces* for different
                          threads */
  int least_piece_bits;
  int reach_bits; /* if not 0, a group is the lists of 2^this keys, and mark_kernel notes it */
  vsum_counters *counters;
  vsum_numbers ends, list;
  uint64_t *tile_starts;
  vsum_long_group *long_groups;
  uint64_t most_long_groups;
  uint64_t *joints;     /* gather.cuh says what these hold */
  uint64_t joint_words; /* for each long group */
} vsum_grouping;

typedef struct vsum_gather {
  const char *source;
  vsum_count *totals; /* for each element of a row of each long group */
  vsum_walk threads;  /* on the outputs' axes */
} vsum_gather;

/* Weighted sums: kernels/scatter/weighted.cuh. */

/* A kernel's *form* of terms is some of these bits. Usually all numbers fit 32 bits, and picks and
 * weights are dense. For any others, one slower kernel finds the form at run time. */
enum {
  kListedTerms = 1,
  kShortPicks = 2,
  kLongPicks = 4,
  kWeightedTerms = 8,
  kSampledTerms = 16,
  kAnyTerms = 32,
  kHalfWeights = 64 /* of the source's 16-bit type */
};

typedef struct vsum_grid_taps {
  vsum_grid grid;
  void *weights; /* for each tap, and up to a multiple of kGroupingAtOnce */
  vsum_divider samples, sizes[VSUM_GRID_AXES]; /* the grid's, for samples.cuh */
} vsum_grid_taps;

typedef struct vsum_weighted_gather {
  vsum_weighting weighting;
  vsum_grid_taps taps;
  int tap_bits; /* a sample has 2^this */
  const char *source;
  /* Steps in the source. If a grid's taps are listed, its slices are numbered through the batch,
   * and each member adds what that leaves out. */
  int64_t slice_bytes, member_bytes;
  uint64_t piece_units; /* which come before the keys here, since their joints keep them waiting */
  int columns_each;     /* for a thread */
  vsum_walk threads;    /* as vsum_gather's */
} vsum_weighted_gather;

/* Bounds in global memory are one level, or two for fp64, and a radius. */
VSUM_CONSTEXPR int vsum_atomic_levels(vsum_dtype dtype) {
  return dtype == VSUM_F64 ? 2 : 1;
}

/* The method of chains: kernels/scatter/chains.cuh. */

enum {
  kMostInChain = 8, /* a chain's loads wait for each other, and shorter chains need more joints */
  kMostChainedRows = 1 << 27 /* so that one thread's total holds them all */
};

/* Rows and entries are stored plus 1, so that zero is none. */
typedef struct __attribute__((aligned(16))) vsum_chain_entry {
  vsum_count tag; /* a key plus 1; or kLater, a piece's number and its key's entry */
  unsigned count; /* of a key's rows; in the entry of piece 1, the number of the key's joint */
  unsigned last;  /* the chain's newest row */
} vsum_chain_entry;

typedef struct __attribute__((aligned(16))) vsum_link {
  uint64_t offset; /* of the row, in the source */
  unsigned before; /* the next older row of its chain */
  unsigned leads;  /* the entry */
} vsum_link;

typedef struct vsum_chains {
  const char *source;
  vsum_chain_entry *entries;
  int entry_bits; /* at most half of the entries are taken */
  vsum_link *links;
  unsigned *joints_taken;
  uint64_t *joints;
  uint64_t joint_words; /* for each key of several pieces */
  vsum_walk threads;    /* to a row and a column, as vsum_gather's */
} vsum_chains;

/* The methods for scalars, and the scan. */

enum {
  kCells = 12288, /* 48 KiB, the most that every card grants without an opt-in */
  kScalarsAtOnce = 8,
  kScanAtOnce = 8,
  kScanTile = kScanAtOnce * kThreads,
  kQueueSize = kScanTile + 1024,
  kScanCells = kCells - kQueueSize - 1,
  /* A queued row has its target's place in the slice, and above that its own number. */
  kPlaceBits = 10
};
static_assert(kScanCells / (VSUM_LIMBS + 1) <= 1 << kPlaceBits, "a place has room in the queue");

typedef struct vsum_scalars {
  /* A word of every key, then the next word of every key: bounds, or limbs and then marks. */
  uint64_t *words, keys;
  uint32_t first; /* of the keys, if bounds take some at a time */
  vsum_count *any_doubts;
  unsigned *doubts;     /* a bit for each key */
  int slice, copy_bits; /* the keys in a block's cells; each has 2^copy_bits copies of them */
  /* Bounds also serve a mean, and narrow terms that share one weight. */
  vsum_weighting weighting;
  unsigned *counts; /* of each key's terms, for a mean */
} vsum_scalars;

/* The bounds that fit a block's shared memory. */
VSUM_CONSTEXPR int vsum_places_of_lines(vsum_dtype dtype) {
  return kCells / 2 / (vsum_atomic_levels(dtype) + 1);
}

/* For kernels/scatter/lines.cuh, which scans a batch of one dimension. */
typedef struct vsum_lines {
  uint32_t count, in_block;
  vsum_divider terms, slice, slices;    /* a line's terms, a slice's targets, and a line's slices */
  int64_t strides[VSUM_SCATTER_ARRAYS]; /* from one line to the next */
} vsum_lines;

/* For kernels/scatter/images.cuh. Its lines are planes, and their terms samples. */
typedef struct vsum_images {
  vsum_lines planes;
  vsum_divider channels;
  char *out;
} vsum_images;

/* The outputs' `columns` go on through the batch, and their `keys` are not used. */
typedef struct vsum_scan {
  const char *index, *source;
  int index_size;
  unsigned rows, targets, width;        /* of each member of the batch */
  int64_t strides[VSUM_SCATTER_ARRAYS]; /* along dim */
  vsum_strays strays;
  int slice_bits, strip_bits;
  int cells_in_row;  /* one for each column of the strip, for each target of the slice */
  vsum_walk members; /* to each one's first index, on the outputs' axes */
  vsum_lines lines;
} vsum_scan;
