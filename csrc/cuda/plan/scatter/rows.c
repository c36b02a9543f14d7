/* Plans the method of rows: list each key's rows, and then add them up. */
#include "cuda/plan/scatter/scatter.h"

static const vsum_family
    clear_family = {"clear", "scatter/grouping.cuh", "scatter::clear_kernel<%d>"},
    count_family = {"count", "scatter/grouping.cuh", "scatter::count_kernel<false, %d>"},
    claim_family = {"claim", "scatter/grouping.cuh", "scatter::claim_kernel<%d>"},
    place_family = {"place", "scatter/grouping.cuh", "scatter::count_kernel<true, %d>"},
    gather_family = {"gather", "scatter/gather.cuh", "scatter::gather_kernel<TypeOf<%d>, %d, %d>"},
    redo_family = {"redo", "scatter/gather.cuh", "scatter::redo_kernel<TypeOf<%d>, %d>"};

/* These were measured on an H100, and none can change a result. */
enum {
  kLeastPieceBits = 4, /* a piece has 2^this rows */
  kUsualPieceBits = 6,
  kFewRowsPerKey = 4,
  kLightBlocksPerSm = 5, /* for kernels that hold few numbers */
  kTableSharedKib = 24
};

static int64_t one_wave(const vsum_setting *setting, int blocks_per_sm, int64_t blocks) {
  return least_of(blocks, vsum_wave(setting, blocks_per_sm, 0));
}

void vsum_add_clear(const vsum_setting *setting, vsum_clear *clear, vsum_plan *plan) {
  const int64_t tiles = divide_up((int64_t)clear->count, kKeysInTile);
  add_step(setting,
           (vsum_launch){.kernel = {&clear_family, {kLightBlocksPerSm}},
                         .blocks = one_wave(setting, kLightBlocksPerSm, tiles),
                         .arguments = {clear}},
           plan);
}

/* The sizes that the steps below share. */
typedef struct sizes {
  int64_t keys, rows, columns;
  int64_t long_groups; /* at most */
} sizes;

/* For numbers up to `most`. */
static void reserve_numbers(const vsum_setting *setting, vsum_numbers *numbers, int64_t count,
                            int64_t most, vsum_plan *plan) {
  numbers->wide = most > UINT32_MAX || setting->forced_scatter == VSUM_WIDE_NUMBERS;
  vsum_reserve(plan, (void *)&numbers->data, count * (numbers->wide ? 8 : 4));
}

static void reserve_grouping(const vsum_setting *setting, const vsum_scatter_job *job, sizes n,
                             vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  vsum_grouping *grouping = &all->grouping;
  grouping->keys = (uint64_t)n.keys;
  /* Longer pieces have less to join, but a small job needs more of them to keep the card busy. */
  grouping->least_piece_bits = (int)clamp(bits_for(n.rows * n.columns / busy_threads(setting)),
                                          kLeastPieceBits, kUsualPieceBits);
  const size_t start = plan->scratch_used;
  vsum_reserve(plan, (void *)&all->clear_counts.words, 0);
  vsum_reserve(plan, (void *)&grouping->counters, sizeof(vsum_counters));
  reserve_numbers(setting, &grouping->ends, n.keys, n.rows, plan);
  all->clear_counts.count = (plan->scratch_used - start) / 8;
  all->clear_counts.negative = 0;

  reserve_numbers(setting, &grouping->list, n.rows, all->sources.last_offset, plan);
  vsum_reserve(plan, (void *)&grouping->tile_starts, divide_up(n.keys, kKeysInTile) * 8);
  vsum_reserve(plan, (void *)&grouping->long_groups,
               n.long_groups * (int64_t)sizeof(vsum_long_group));
  const int64_t words = joint_words_for(job, &all->outputs);
  grouping->joint_words = (uint64_t)words;
  vsum_reserve(plan, (void *)&grouping->joints, n.long_groups * words * 8);
}

static void add_count(const vsum_setting *setting, const vsum_family *family, int blocks_per_sm,
                      int64_t rows, vsum_plan *plan) {
  add_step(setting,
           (vsum_launch){.kernel = {family, {blocks_per_sm}},
                         .blocks = least_of(divide_up(rows, kKeysInTile),
                                            vsum_wave(setting, blocks_per_sm, kTableSharedKib)),
                         .arguments = {&plan->scatter.grouping, &plan->scatter.sources}},
           plan);
}

static void add_grouping(const vsum_setting *setting, sizes n, vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  vsum_add_clear(setting, &all->clear_counts, plan);
  add_count(setting, &count_family, kLightBlocksPerSm, n.rows, plan);
  add_step(
      setting,
      (vsum_launch){.kernel = {&claim_family, {kLightBlocksPerSm}},
                    .blocks = one_wave(setting, kLightBlocksPerSm, divide_up(n.keys, kKeysInTile)),
                    .arguments = {&all->grouping}},
      plan);
  add_count(setting, &place_family, kScatterBlocksPerSm, n.rows, plan);
}

static void add_gather(const vsum_setting *setting, const vsum_scatter_job *job, sizes n,
                       bool is_redo, vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  const int64_t pieces =
      n.long_groups ? (n.rows >> all->grouping.least_piece_bits) + n.long_groups : 0;
  all->gather.source = all->sources.data;
  all->gather.threads = vsum_walk_of_threads(n.keys + pieces, &all->outputs);
  vsum_reserve(
      plan, (void *)&all->gather.totals,
      n.long_groups * n.columns * all->outputs.per_vector * vsum_words_in(total_for(job)) * 8);

  /* Groups differ in length, so it is best that the card deals out a block for each 256 threads.
   * One wave of blocks that loop is quicker if each has little to do, or usually nothing. */
  const bool aligned = all->outputs.unit != 1;
  const bool brief = aligned ? n.rows <= kFewRowsPerKey * n.keys : is_redo;
  const int blocks_per_sm = adding_blocks_per_sm(job);
  const int64_t blocks = divide_up((int64_t)all->gather.threads.slots, kThreads);
  vsum_launch launch = {.kernel = {&gather_family, {job->dtype, aligned, blocks_per_sm}},
                        .blocks = brief ? one_wave(setting, blocks_per_sm, blocks) : blocks,
                        .arguments = {&all->gather, &all->grouping, &all->outputs},
                        .reads = aligned ? "vectors" : "elements"};
  add_step(setting, launch, plan);
  if (!pieces) return;
  launch.kernel = (vsum_kernel){&redo_family, {job->dtype, kScatterBlocksPerSm}};
  launch.blocks = one_wave(setting, kScatterBlocksPerSm, divide_up(pieces * n.columns, kThreads));
  launch.reads = "elements";
  add_step(setting, launch, plan);
}

void vsum_add_rows(const vsum_setting *setting, const vsum_scatter_job *job, vsum_plan *plan) {
  const bool is_redo = plan->outline.count;
  const int64_t keys = (int64_t)plan->scatter.outputs.keys.slots;
  const int64_t rows = (int64_t)plan->scatter.sources.walk.slots;
  const sizes n = {keys, rows, (int64_t)plan->scatter.outputs.columns.slots,
                   least_of(keys, rows / (kMostShortRows + 1))};
  reserve_grouping(setting, job, n, plan);
  add_grouping(setting, n, plan);
  add_gather(setting, job, n, is_redo, plan);
}
