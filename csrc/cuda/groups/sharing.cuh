// Chooses the teams and splits of a group kernel. It runs on the host.
#pragma once

#include <algorithm>

#include "cuda/groups/exact_counted.cuh"
#include "cuda/plan.cuh"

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

// What a kernel asks of the way that its work is shared.
struct Wants {
  int outputs_per_place;
  int strip_bits;        // neighbouring threads take up to this many bits of places
  int slots_per_thread;  // a team is made no larger than leaves each member this many
  int least_team_bits;
  int64_t wave;         // the blocks that run at once
  int turns_per_split;  // to split into blocks this short, or 0 for no more blocks than run at once
};

struct Sharing {
  Teams teams;
  int64_t groups, splits;
  int64_t turns;  // the slots that a thread takes, over all splits
};

inline Sharing choose_sharing(const Context &context, const vsum_layout &layout, int64_t slots,
                              Wants wants) {
  const int64_t places = divide_up(layout.kept.count, wants.outputs_per_place);
  const int64_t wave = wants.wave;
  const int first_bit =
      !lies_across(layout)
          ? 0
          : std::min({wants.strip_bits,
                      bits_for(divide_up(layout.kept.dims[0].size, wants.outputs_per_place)),
                      kThreadBits - wants.least_team_bits});
  // A small task is all latency, so its teams take as many threads as they can use.
  const int filling_bits = std::min(bits_for(slots), bits_for(wave * kThreads / places));
  const int wanted_bits =
      std::max(bits_for(divide_up(slots, wants.slots_per_thread)), filling_bits);
  const int grid_bits = kThreadBits + 30 - bits_for(places);  // a grid has under 2^31 blocks
  const int bits =
      std::max(std::min({wanted_bits, kThreadBits - first_bit, grid_bits}), wants.least_team_bits);

  Sharing sharing = {{first_bit, bits, std::clamp(kLaneBits - first_bit, 0, bits)},
                     divide_up(places, kThreads >> bits),
                     1,
                     divide_up(slots, int64_t{1} << bits)};
  if (sharing.groups > kMostSplitGroups) return sharing;
  if (context.forced_blocks) {
    sharing.splits = std::min<int64_t>(context.forced_blocks, sharing.turns);
  } else if (sharing.turns >= kLeastTurnsToSplit) {
    sharing.splits = std::max(std::min(sharing.turns, wave / sharing.groups),
                              wants.turns_per_split ? sharing.turns / wants.turns_per_split : 0);
  }
  sharing.splits = std::clamp<int64_t>(sharing.splits, 1, kMaxBlocks);
  return sharing;
}

inline int exact_words(const Task &task) {
  return task.is_counted() ? counted_words(task.total) : vsum_words_in(task.total);
}

// Sets all but the reduced walk and the sharing, which each pass chooses.
inline void describe(const Context &context, const Task &task, Groups *groups) {
  const vsum_layout &layout = task.layout;
  for (int a = 0; a < 2; ++a) {
    groups->data[a] = layout.data[a];
    groups->formats[a] = vsum_format_of(layout.dtypes[a]);
  }
  groups->term = layout.term;
  const auto is_long = [](vsum_format format) { return !format.exponent_bits && format.size == 8; };
  groups->faithful = !is_long(groups->formats[VSUM_X]) && !is_long(groups->formats[VSUM_Y]);
  groups->masked = layout.masked;
  groups->skips_nan = layout.skips_nan;
  groups->mask_stride = 0;
  groups->variance = task.variance;
  groups->out = layout.out;
  groups->out_size = vsum_format_of(task.result.dtype).size;
  groups->workspace = context.workspace;
  groups->words = exact_words(task);
  groups->axes.count = 0;
  groups->kept = make_walk(layout.kept, &groups->axes);
}

inline void share(const Sharing &sharing, bool splits_first, size_t joined_bytes, Groups *groups) {
  groups->teams = sharing.teams;
  groups->splits = static_cast<unsigned>(sharing.splits);
  groups->splits_first = splits_first;
  groups->joined_bytes = static_cast<unsigned>(joined_bytes);
}

}  // namespace vsum
