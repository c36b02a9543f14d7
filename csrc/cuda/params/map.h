/* How a separable map's outputs are dealt out to threads. */
#pragma once

#include "core/map.h"

enum { kMostPlanesInItem = 4, kMostRounds = 32 / kMostPlanesInItem /* for a word of doubts */ };

/* n / size is (the high half of n * magic, plus n) >> shift, for n below 2^31. */
typedef struct vsum_divider {
  uint32_t size, magic;
  int shift;
} vsum_divider;

#ifndef __cplusplus
static inline vsum_divider divider_for(int64_t size) {
  const int shift = size > 1 ? 64 - vsum_leading_zeros((uint64_t)size - 1) : 0;
  const uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)size;
  return (vsum_divider){(uint32_t)size, (uint32_t)((excess << 32) / (uint64_t)size + 1), shift};
}
#endif

/* Returns *n % size, and leaves *n / size. */
VSUM_INLINE uint32_t vsum_take(uint32_t *n, vsum_divider by) {
  const uint32_t quotient = ((uint32_t)((uint64_t)*n * by.magic >> 32) + *n) >> by.shift,
                 rest = *n - quotient * by.size;
  *n = quotient;
  return rest;
}

/* An *item* is one pixel of a few planes, which share the work of finding its taps. A *slot* is
 * such a set of planes. Items are numbered as their outputs lie: by slot if channels come last,
 * then along the axes, then by slot if not, and then by batch. */
typedef struct vsum_map_items {
  uint32_t count;
  /* A thread takes an item in each *round*, always at one pixel, and so finds its taps once. */
  uint32_t in_round, outers_in_round;
  uint32_t slot_step, plane_step;         /* in channels: from slot to slot, and within one */
  uint32_t slots_with[kMostPlanesInItem]; /* how many have each plane */
  int64_t source_step, out_step;          /* from one of an item's planes to the next */
  vsum_divider inner_slots, targets[VSUM_MAP_AXES], outer_slots;
  /* 2^this lanes of a team take a row's taps in turn. The rest take other rows. */
  int row_lane_bits;
  /* A copy of the last axis's taps: each target's first, then each one's second, up to `layers`. A
   * warp of neighbouring targets reads a layer from 4 cache lines, and the table from up to 32. */
  vsum_tap *layered;
  int layers;
  int64_t
      first_taps[VSUM_MAP_AXES]; /* that a whole table would have before the job's first pixel */
} vsum_map_items;
