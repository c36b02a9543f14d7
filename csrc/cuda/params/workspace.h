/* The library's whole workspace. */
#pragma once

#include "core/formats.h"
#include "cuda/params/block.h"

enum {
  kMostSplitGroups = 4096,
  kListedDoubts = 128,
  kMostJoinedWords = VSUM_MOST_MOMENTS_WORDS + 1 /* their count takes two */
};

/* Zero before a call, and zero again after it. */
typedef struct vsum_workspace {
  vsum_tile_workspace tiles;
  unsigned long long words[kMostJoinedWords]; /* one output's total, while blocks add to it */
  int64_t list_total[VSUM_MOST_WORDS];        /* between the launches of a list */
  unsigned long long doubts;                  /* counted until soon after the list is full */
  uint64_t doubtful[kListedDoubts];           /* outputs in doubt */
  unsigned redo_arrivals;
  unsigned arrivals[kMostSplitGroups]; /* for each group of outputs whose terms are split */
} vsum_workspace;

/* So that workspaces that lie side by side all start a slice of L2. */
enum { kWorkspaceBytes = (sizeof(vsum_workspace) + 255) / 256 * 256 };
