/* Chooses the teams and splits of a group kernel. */
#include "cuda/plan/groups/groups.h"

/* Terms that come in very short runs are as far apart as the runs. */
bool vsum_lies_across(const vsum_layout *layout) {
  const int64_t kept = layout->kept.dims[0].strides[VSUM_X];
  const bool close = kept && kept * size_of(layout->dtypes[VSUM_X]) <= kMostShortRunBytes;
  const int64_t reduced =
      layout->reduced.dims[close ? layout->reduced.ndim - 1 : 0].strides[VSUM_X];
  return layout->kept.count > 1 &&
         (most_of(kept, 1) < reduced || !reduced || layout->reduced.count <= 1);
}

static int strip_bits_for(const vsum_layout *layout, const vsum_wants *wants) {
  if (!vsum_lies_across(layout)) return 0;
  const int in_a_row = bits_for(divide_up(layout->kept.dims[0].size, wants->outputs_per_place));
  return (int)least_of(least_of(wants->strip_bits, in_a_row), kThreadBits - wants->least_team_bits);
}

static int64_t splits_for(const vsum_setting *setting, const vsum_sharing *sharing,
                          const vsum_wants *wants) {
  if (sharing->groups > kMostSplitGroups) return 1;
  if (setting->forced_blocks) return least_of(setting->forced_blocks, sharing->turns);
  if (sharing->turns < kLeastTurnsToSplit) return 1;
  return most_of(least_of(sharing->turns, wants->wave / sharing->groups),
                 wants->turns_per_split ? sharing->turns / wants->turns_per_split : 0);
}

vsum_sharing vsum_share(const vsum_setting *setting, const vsum_layout *layout, vsum_wants wants) {
  const int64_t places = divide_up(layout->kept.count, wants.outputs_per_place);
  const int first_bit = strip_bits_for(layout, &wants);
  /* A small task is all latency, so its teams take as many threads as they can use. */
  const int64_t filling_bits = bits_for(least_of(wants.slots, wants.wave * kThreads / places));
  const int64_t wanted_bits =
      most_of(bits_for(divide_up(wants.slots, wants.slots_per_thread)), filling_bits);
  const int grid_bits = kThreadBits + 30 - bits_for(places); /* a grid has under 2^31 blocks */
  const int bits =
      (int)clamp(wanted_bits, wants.least_team_bits, least_of(kThreadBits - first_bit, grid_bits));
  vsum_sharing sharing = {.teams = {first_bit, bits, (int)clamp(kLaneBits - first_bit, 0, bits)},
                          .groups = divide_up(places, kThreads >> bits),
                          .turns = divide_up(wants.slots, INT64_C(1) << bits)};
  sharing.splits = clamp(splits_for(setting, &sharing, &wants), 1, kMaxBlocks);
  return sharing;
}

vsum_sharing vsum_one_thread_each(const vsum_layout *layout, const vsum_walk *walk) {
  return (vsum_sharing){.groups = divide_up(layout->kept.count, kThreads),
                        .splits = 1,
                        .turns = (int64_t)walk->slots};
}
