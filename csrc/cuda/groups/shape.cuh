// Chooses the teams and splits of a group kernel. It runs on the host.
#pragma once

#include <algorithm>
#include <functional>

#include "cuda/engines.cuh"
#include "cuda/groups/groups.cuh"

namespace vsum {

// Half of the 4 MiB that a call may ask for is each kernel's.
constexpr int64_t kScratchPerKernel = int64_t{2} << 20;

// Whether neighbouring outputs are closer in memory than one output's terms, as columns are. Terms
// that come in very short runs are as far apart as the runs.
inline bool lies_across(const vsum_layout &layout) {
  const int64_t kept = layout.kept.dims[0].strides[VSUM_X];
  const bool close =
      kept && kept * vsum_format_of(layout.dtypes[VSUM_X]).size <= kMostShortRunBytes;
  const int last = std::max(layout.reduced.ndim, 1) - 1;
  const int64_t reduced = layout.reduced.dims[close ? last : 0].strides[VSUM_X];
  return layout.kept.count > 1 &&
         (std::max<int64_t>(kept, 1) < reduced || !reduced || layout.reduced.count <= 1);
}

// What a kernel asks of its shape.
struct Wants {
  int outputs_per_place;
  int strip_bits;        // neighbouring threads take up to this many bits of places
  int slots_per_thread;  // a team is made no larger than leaves each member this many
  int least_team_bits;
  int blocks_per_sm;    // that run at once
  int turns_per_split;  // to split into blocks this short, or 0 for no more blocks than run at once
};

struct Shape {
  Teams teams;
  int64_t groups, splits;
  int64_t turns;  // the slots that a thread takes, over all splits
};

inline Shape choose_shape(const Launch &launch, const vsum_layout &layout, int64_t slots,
                          Wants wants) {
  const int64_t places = divide_up(layout.kept.count, wants.outputs_per_place);
  const int64_t wave = launch.wave(wants.blocks_per_sm);
  const int first_bit =
      !lies_across(layout)
          ? 0
          : std::min({wants.strip_bits,
                      bits_for(divide_up(layout.kept.dims[0].size, wants.outputs_per_place)),
                      kThreadBits - wants.least_team_bits});
  // A small job is all latency, so it takes as many threads as it can use.
  const int filling_bits = std::min(bits_for(slots), bits_for(wave * kThreads / places));
  const int wanted_bits =
      std::max(bits_for(divide_up(slots, wants.slots_per_thread)), filling_bits);
  const int grid_bits = kThreadBits + 30 - bits_for(places);  // a grid has under 2^31 blocks
  const int bits =
      std::max(std::min({wanted_bits, kThreadBits - first_bit, grid_bits}), wants.least_team_bits);

  Shape shape = {{first_bit, bits, std::clamp(kLaneBits - first_bit, 0, bits)},
                 divide_up(places, kThreads >> bits),
                 1,
                 divide_up(slots, int64_t{1} << bits)};
  if (shape.groups > kMostSplitGroups) return shape;
  if (launch.forced_blocks) {
    shape.splits = std::min<int64_t>(launch.forced_blocks, shape.turns);
  } else if (shape.turns >= kLeastTurnsToSplit) {
    shape.splits = std::max(std::min(shape.turns, wave / shape.groups),
                            wants.turns_per_split ? shape.turns / wants.turns_per_split : 0);
  }
  shape.splits = std::clamp<int64_t>(shape.splits, 1, kMaxBlocks);
  return shape;
}

// The parameters that depend on the job alone.
inline void describe(const GroupJob &job, Groups *groups) {
  const vsum_layout &layout = job.layout;
  for (int a = 0; a < 2; ++a) {
    groups->data[a] = layout.data[a];
    groups->formats[a] = vsum_format_of(layout.dtypes[a]);
  }
  groups->squared = layout.term == VSUM_TERM_SQUARE;
  groups->out = layout.out;
  groups->out_size = vsum_format_of(job.result.dtype).size;
  groups->words = vsum_format_of(job.total).limbs + VSUM_FLAGS;
  groups->axes.count = 0;
  groups->kept = make_walk(layout.kept, &groups->axes);
}

// Those that come with the launch. Only the reduced walk is then left to the caller.
inline void complete(const Launch &launch, const Shape &shape, bool splits_first,
                     unsigned long long *joined, Groups *groups) {
  groups->teams = shape.teams;
  groups->splits = static_cast<unsigned>(shape.splits);
  groups->splits_first = splits_first;
  groups->workspace = launch.workspace;
  groups->joined = joined;
}

}  // namespace vsum
