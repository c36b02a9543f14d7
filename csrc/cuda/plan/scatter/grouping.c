/* Plans the launches that list each key's rows. */
#include "cuda/plan/scatter/scatter.h"

static const vsum_family clear_family = {"clear", "scatter/grouping.cuh",
                                         "scatter::clear_kernel<%d>"},
                         count_family = {"count", "scatter/grouping.cuh",
                                         "scatter::count_kernel<false, %d, scatter::Sources>"},
                         claim_family = {"claim", "scatter/grouping.cuh",
                                         "scatter::claim_kernel<%d>"},
                         place_family = {"place", "scatter/grouping.cuh",
                                         "scatter::count_kernel<true, %d, scatter::Sources>"};

enum { kTableSharedKib = 24 };

void vsum_add_clear(const vsum_setting *setting, vsum_clear *clear, vsum_plan *plan) {
  const int64_t tiles = divide_up((int64_t)clear->count, kKeysInTile);
  add_step(setting,
           (vsum_launch){.kernel = {&clear_family, {kLightBlocksPerSm}},
                         .blocks = one_wave(setting, kLightBlocksPerSm, tiles),
                         .arguments = {clear}},
           plan);
}

/* For numbers up to `most`. */
static void reserve_numbers(const vsum_setting *setting, vsum_numbers *numbers, int64_t count,
                            int64_t most, vsum_plan *plan) {
  numbers->wide = most > UINT32_MAX || setting->forced_scatter == VSUM_WIDE_NUMBERS;
  vsum_reserve(plan, (void *)&numbers->data, count * (numbers->wide ? 8 : 4));
}

vsum_reader vsum_index_reader(vsum_sources *sources) {
  return (vsum_reader){{&count_family, {kLightBlocksPerSm}},
                       {&place_family, {kScatterBlocksPerSm}},
                       sources,
                       (int64_t)sources->walk.slots,
                       sources->last_offset};
}

void vsum_reserve_joints(const vsum_scatter_job *job, int64_t long_groups, vsum_plan *plan) {
  vsum_grouping *grouping = &plan->scatter.grouping;
  const int64_t words = joint_words_for(job, &plan->scatter.outputs);
  vsum_reserve(plan, (void *)&grouping->long_groups,
               long_groups * (int64_t)sizeof(vsum_long_group));
  grouping->most_long_groups = (uint64_t)long_groups;
  grouping->joint_words = (uint64_t)words;
  vsum_reserve(plan, (void *)&grouping->joints, long_groups * words * 8);
}

static void add_count(const vsum_setting *setting, const vsum_reader *reader, vsum_kernel kernel,
                      vsum_plan *plan) {
  const int blocks_per_sm = kernel.constants[0];
  add_step(setting,
           (vsum_launch){.kernel = kernel,
                         .blocks = least_of(divide_up(reader->rows, kKeysInTile),
                                            vsum_wave(setting, blocks_per_sm, kTableSharedKib)),
                         .arguments = {&plan->scatter.grouping, reader->argument}},
           plan);
}

void vsum_add_grouping(const vsum_setting *setting, vsum_reader reader, vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  vsum_grouping *grouping = &all->grouping;
  const int64_t keys = (int64_t)grouping->keys;
  const size_t start = plan->scratch_used;
  vsum_reserve(plan, (void *)&all->clear_counts.words, 0);
  vsum_reserve(plan, (void *)&grouping->counters, sizeof(vsum_counters));
  reserve_numbers(setting, &grouping->ends, keys, reader.rows, plan);
  all->clear_counts.count = (plan->scratch_used - start) / 8;
  all->clear_counts.negative = 0;
  reserve_numbers(setting, &grouping->list, reader.rows, reader.last_entry, plan);
  vsum_reserve(plan, (void *)&grouping->tile_starts, divide_up(keys, kKeysInTile) * 8);

  vsum_add_clear(setting, &all->clear_counts, plan);
  add_count(setting, &reader, reader.count, plan);
  add_step(
      setting,
      (vsum_launch){.kernel = {&claim_family, {kLightBlocksPerSm}},
                    .blocks = one_wave(setting, kLightBlocksPerSm, divide_up(keys, kKeysInTile)),
                    .arguments = {grouping}},
      plan);
  add_count(setting, &reader, reader.place, plan);
}
