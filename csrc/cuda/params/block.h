/* A block's size, and what the blocks of a launch share in global memory.
 *
 * The headers in this folder hold the kernels' parameters. They are C, which the planners fill in
 * and the kernels read. */
#pragma once

#include "core/total.h"

enum {
  kLaneBits = 5,
  kWarp = 1 << kLaneBits,
  /* A block's bins then take 32 KiB, which every card grants without an opt-in. */
  kThreadBits = 8,
  kThreads = 1 << kThreadBits,
  kWarps = kThreads / kWarp,
  /* The compiler keeps a kernel that reads tiles to the registers of this many blocks on an SM. */
  kMostBlocksPerSm = 4,
  kVectorBytes = 16, /* the longest load */

  /* Draws slow the loads that share their slice of L2, so they are spread over several. */
  kCounters = 8,
  kWordsPerSlice = 4,
  /* A word of the fp32 total counts the blocks that have added to it in its low bits. */
  kArrivalBits = 12,
  kMaxBlocks = (1 << kArrivalBits) - 1
};

/* The tile counters, and the fp32 total. Zero before a launch, and zero again after it. */
typedef struct vsum_tile_workspace {
  struct {
    unsigned long long words[kWordsPerSlice];
    unsigned counter;
    char padding[220];
  } slices[kCounters];
} vsum_tile_workspace;

static_assert(sizeof(vsum_tile_workspace) / kCounters == 256, "L2 deals out 256 bytes to a slice");
static_assert(kCounters * kWordsPerSlice >= kWarp, "a word for each lane");
