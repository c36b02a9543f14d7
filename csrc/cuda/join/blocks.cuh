// The library's whole workspace, and how blocks find out which of them is last.
#pragma once

#include "core/formats.h"
#include "cuda/join/workspace.cuh"
#include "cuda/order.cuh"

namespace vsum {

constexpr int kMostSplitGroups = 4096;
constexpr int kListedDoubts = 128;
constexpr int kMostJoinedWords = VSUM_MOST_MOMENTS_WORDS + 1;  // their count takes two

// Zero before a call, and zero again after it.
struct LibraryWorkspace : Workspace {
  unsigned long long words[kMostJoinedWords];  // one output's total, while blocks add to it
  int64_t list_total[VSUM_MOST_WORDS];         // between the launches of a list
  unsigned long long doubts;                   // counted until soon after the list is full
  uint64_t doubtful[kListedDoubts];            // outputs in doubt
  unsigned redo_arrivals;
  unsigned arrivals[kMostSplitGroups];  // for each group of outputs whose terms are split
};

// So that workspaces that lie side by side all start a slice of L2.
constexpr size_t kWorkspaceBytes = (sizeof(LibraryWorkspace) + 255) / 256 * 256;

// Every thread of `blocks` blocks calls this. It returns true in the last block to arrive, which
// then sees what the others wrote before they called it. It leaves the count zero.
__device__ __forceinline__ bool arrives_last(unsigned *arrivals, unsigned blocks) {
  __syncthreads();
  return __syncthreads_or(threadIdx.x == 0 && count_in_order(arrivals, blocks - 1) == blocks - 1);
}

}  // namespace vsum
