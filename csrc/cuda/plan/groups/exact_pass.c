/* Plans the exact pass: which kernel, and how its threads share the outputs. */
#include <stdlib.h>

#include "cuda/plan/groups/groups.h"

static const vsum_family exact_family = {"exact", "groups/exact_pass.cuh",
                                         "exact_kernel<TermOf<%d>, TypeOf<%d>, %d, %d, %d, %d>"};

int vsum_exact_words(const vsum_task *task) {
  const int words = vsum_words_in(task->total);
  if (!is_counted(task->layout)) return words;
  return words - vsum_is_moments(task->total) + kCountWords; /* moments have one of those already */
}

/* A block's cells form a row for each word of a total. A row has room for 2^this of them: with 14
 * words that is 512, or two copies for each of 256 outputs, and with 137 words it is 64. */
static int cell_row_bits(const vsum_task *task) {
  return bits_within(kExactCells / vsum_exact_words(task));
}

int vsum_least_exact_team_bits(const vsum_task *task) {
  return (int)most_of(kThreadBits + 1 - cell_row_bits(task), 0);
}

vsum_walk vsum_exact_walk(const vsum_task *task, vsum_axes *axes) {
  const vsum_dims *reduced = &task->layout->reduced;
  return vsum_make_folded_walk(reduced, vsum_best_fold(reduced, kExactSteps), axes);
}

vsum_exact_pass vsum_exact_pass_for(const vsum_setting *setting, const vsum_task *task,
                                    const vsum_walk *walk, vsum_teams teams, bool alone) {
  const int bits_for_copies = cell_row_bits(task) - (kThreadBits - teams.bits);
  return (vsum_exact_pass){
      .result = task->result,
      .test = vsum_test_for(task->result, task->layout->times),
      .reduced = *walk,
      .times = task->layout->times,
      .total = task->total,
      .first = vsum_format_of(task->total).first,
      .copy_bits = (int)clamp(least_of(teams.bits, bits_for_copies), 1, kLaneBits),
      .redo = !vsum_is_total(task->result.dtype),
      .alone = alone,
      .redone = setting->redone};
}

/* A lone thread reads its terms again for each span of limbs. Terms of one sign cannot cancel, and
 * narrow values reach few limbs, so both kinds take only one span or two. */
static bool suits_one_thread(const vsum_task *task) {
  const vsum_layout *layout = task->layout;
  const bool quick = !vsum_traits_of(layout->term).has_signs || task->total == VSUM_TOTAL_F32;
  return !vsum_is_total(task->result.dtype) && !is_counted(layout) && llabs(layout->times) == 1 &&
         layout->reduced.count <= kMostTermsAlone * (quick ? 2 : 1);
}

/* For the totals in which splits meet. One output has the workspace's. */
static int64_t joined_bytes(const vsum_task *task, const vsum_sharing *sharing) {
  const int64_t outputs = task->layout->kept.count;
  return sharing->splits == 1 || outputs == 1 ? 0 : outputs * vsum_exact_words(task) * 8;
}

static vsum_sharing share_by_teams(const vsum_setting *setting, const vsum_task *task,
                                   int64_t slots, int64_t wave) {
  /* Along rows, a team is wide enough to read whole sectors. */
  const int reading_bits = vsum_lies_across(task->layout) ? 0 : bits_for(least_of(slots, 4));
  vsum_wants wants = {
      .slots = slots,
      .outputs_per_place = 1,
      .strip_bits = kLaneBits,
      .slots_per_thread = kExactSlotsPerThread,
      .least_team_bits = (int)most_of(vsum_least_exact_team_bits(task), reading_bits),
      .wave = wave};
  vsum_sharing sharing = vsum_share(setting, task->layout, wants);
  if (joined_bytes(task, &sharing) <= kScratchPerKernel) return sharing;
  wants.strip_bits = kUnsplitStripBits;
  sharing = vsum_share(setting, task->layout, wants);
  sharing.splits = 1;
  return sharing;
}

void vsum_add_exact_pass(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan) {
  const vsum_layout *layout = task->layout;
  const bool alone = suits_one_thread(task), counted = is_counted(layout);
  const int blocks_per_sm = alone     ? kAloneBlocksPerSm
                            : counted ? kCountedBlocksPerSm
                                      : kExactBlocksPerSm;
  const int64_t wave = vsum_wave(setting, blocks_per_sm, kExactSharedKib);
  vsum_groups *groups = &plan->groups.exact_groups;
  vsum_describe_groups(setting, task, groups);
  const vsum_walk walk = vsum_exact_walk(task, &groups->axes);
  const vsum_sharing sharing = alone ? vsum_one_thread_each(layout, &walk)
                                     : share_by_teams(setting, task, (int64_t)walk.slots, wave);
  groups->teams = sharing.teams;
  groups->splits = (unsigned)sharing.splits;
  plan->groups.exact = vsum_exact_pass_for(setting, task, &walk, sharing.teams, alone);
  const int64_t bytes = joined_bytes(task, &sharing);
  if (bytes) {
    /* A first pass clears the totals of the outputs that it doubts. Without one, the plan does. */
    vsum_reserve(plan, (void *)&plan->groups.first_groups.joined, 0);
    vsum_reserve(plan, (void *)&groups->joined, bytes);
    if (!plan->groups.exact.redo) plan->outline.cleared = plan->outline.scratch;
  }
  vsum_add_launch(
      plan,
      &(vsum_launch){.kernel = {&exact_family,
                                {layout->term, common_type_of(layout), alone, counted,
                                 vsum_is_moments(task->result.dtype), blocks_per_sm}},
                     .blocks = sharing.splits > 1 ? sharing.groups : least_of(sharing.groups, wave),
                     .slices = sharing.splits,
                     .early = plan->groups.exact.redo,
                     .arguments = {groups, &plan->groups.exact},
                     .reads = "scalars",
                     .adds_in = alone ? "spans" : "cells",
                     .team = 1 << sharing.teams.bits});
}
