/* Plans the method of rows: list each key's rows, and then add them up. */
#include "cuda/plan/scatter/scatter.h"

static const vsum_family gather_family = {"gather", "scatter/gather.cuh",
                                          "scatter::gather_kernel<TypeOf<%d>, %d, %d>"},
                         redo_family = {"redo", "scatter/gather.cuh",
                                        "scatter::redo_kernel<TypeOf<%d>, %d>"};

/* The sizes that the steps below share. */
typedef struct sizes {
  int64_t keys, rows, columns;
  int64_t long_groups; /* at most */
} sizes;

static void add_gather(const vsum_setting *setting, const vsum_scatter_job *job, sizes n,
                       bool is_redo, vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  const int64_t pieces = most_pieces(&all->grouping, n.rows, n.long_groups);
  all->gather.source = all->sources.data;
  all->gather.threads = vsum_walk_of_threads(n.keys + pieces, 1, &all->outputs);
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
  vsum_grouping *grouping = &plan->scatter.grouping;
  grouping->keys = (uint64_t)keys;
  grouping->most_short = kMostShortRows;
  grouping->reach_bits = 0;
  grouping->least_piece_bits = usual_piece_bits(setting, rows * n.columns);
  vsum_add_grouping(setting, vsum_index_reader(&plan->scatter.sources), plan);
  vsum_reserve_joints(job, n.long_groups, plan);
  add_gather(setting, job, n, is_redo, plan);
}
