/* The planner of scatter sums. scatter.c chooses the method. */
#pragma once

#include "cuda/plan/planner.h"
#include "cuda/plan/walk.h"

/* These were measured on an H100, and none can change a result. */
enum {
  kCellsSharedKib = kCells * 4 / 1024,
  kScatterBlocksPerSm = 4,
  kLightBlocksPerSm = 5, /* for kernels that hold few numbers */
  /* A longer group needs bounds and a total for each column. Those take less memory than its rows.
   */
  kMostShortRows = 128,
  kLeastPieceBits = 4, /* a piece has 2^this rows */
  kUsualPieceBits = 6,
  kFewRowsPerKey = 4
};

/* A test then wants the methods of large jobs, for its small ones. */
static inline bool is_forced(const vsum_setting *setting) {
  return setting->forced_blocks || setting->forced_scatter;
}

static inline int64_t one_wave(const vsum_setting *setting, int blocks_per_sm, int64_t blocks) {
  return least_of(blocks, vsum_wave(setting, blocks_per_sm, 0));
}

/* Longer pieces have less to join, but a small job needs more of them to keep the card busy. */
static inline int usual_piece_bits(const vsum_setting *setting, int64_t vectors) {
  return (int)clamp(bits_for(vectors / busy_threads(setting)), kLeastPieceBits, kUsualPieceBits);
}

static inline int64_t most_pieces(const vsum_grouping *grouping, int64_t rows,
                                  int64_t long_groups) {
  return long_groups ? (rows >> grouping->least_piece_bits) + long_groups : 0;
}

static inline vsum_dtype total_for(const vsum_scatter_job *job) {
  return vsum_total_for(VSUM_TERM_VALUE, job->dtype == VSUM_F64);
}

/* A total in cells is its limbs, and one word of marks. */
static inline int marked_words(const vsum_scatter_job *job) {
  return vsum_format_of(total_for(job)).limbs + 1;
}

/* The joints of a row: for each column a word, and bounds for each element of its vector. */
static inline int64_t joint_words_for(const vsum_scatter_job *job, const vsum_outputs *outputs) {
  return (int64_t)outputs->columns.slots *
         (1 + outputs->per_vector * (vsum_atomic_levels(job->dtype) + 1));
}

/* For a kernel whose threads add up vectors. Those of 16-bit elements need eight sums. */
static inline int adding_blocks_per_sm(const vsum_scatter_job *job) {
  return kScatterBlocksPerSm - (size_of(job->dtype) == 2);
}

/* Adds the launch of a kernel that loops. Each but the first waits for the one before it. */
static inline void add_step(const vsum_setting *setting, vsum_launch launch, vsum_plan *plan) {
  launch.blocks = allowed_blocks(setting, launch.blocks);
  launch.early = plan->outline.count;
  vsum_add_launch(plan, &launch);
}

/* maps.c. The first sets what does not depend on the method. The second also sets the walks: with
 * `scalars`, the row's dimensions count as the batch's, so that every element has a key. */
void vsum_describe_outputs(const vsum_setting *setting, const vsum_scatter_job *job,
                           vsum_outputs *outputs);
void vsum_make_maps(const vsum_setting *setting, const vsum_scatter_job *job, bool scalars,
                    vsum_scatter_arguments *arguments);

/* scan.c. Adds the scan's launch, unless it would take more µs than this beyond its start. */
bool vsum_add_scan(const vsum_setting *setting, const vsum_scatter_job *job, double time_to_beat,
                   vsum_plan *plan);

/* Makes the whole plan, if the job is a batch of lines that suit it. */
bool vsum_plan_lines(const vsum_setting *setting, const vsum_scatter_job *job, vsum_plan *plan);

/* The same for a sampling with few points in each image; and in scatter.c, for weighted scalars. */
bool vsum_plan_images(const vsum_setting *setting, const vsum_weighted_job *job, vsum_plan *plan);
bool vsum_plan_weighted_bounds(const vsum_setting *setting, const vsum_weighted_job *job,
                               vsum_plan *plan);
/* Hands on the plan, and one for each later part of its keys. `weighted` is null for a plain sum.
 */
vsum_status vsum_take_scatter(const vsum_setting *setting, const vsum_scatter_job *job,
                              const vsum_weighted_job *weighted, vsum_plan *plan, vsum_taker taker);

/* The rest come after vsum_make_maps. */

/* Neighbouring threads take neighbouring columns, unless those are far apart and keys are not. */
bool vsum_takes_keys_first(const vsum_outputs *outputs);
/* Each of `units` keys, pieces or rows has a thread for every few columns. */
vsum_walk vsum_walk_of_threads(int64_t units, int columns_each, vsum_outputs *outputs);
/* Empties the plan. */
void vsum_start_scatter(vsum_plan *plan, const char *method);
void vsum_add_clear(const vsum_setting *setting, vsum_clear *clear, vsum_plan *plan);

/* The two kernels that read each row's key, whose first constant is their blocks on an SM. */
typedef struct vsum_reader {
  vsum_kernel count, place;
  void *argument;
  int64_t rows, last_entry; /* the second is the greatest number that they may list */
} vsum_reader;

vsum_reader vsum_index_reader(vsum_sources *sources);
/* The caller sets the grouping's keys and pieces, and then reserves its joints. */
void vsum_add_grouping(const vsum_setting *setting, vsum_reader reader, vsum_plan *plan);
void vsum_reserve_joints(const vsum_scatter_job *job, int64_t long_groups, vsum_plan *plan);

/* After other launches these two are their redo, and the caller sets which keys are wanted. */
void vsum_add_weighted_rows(const vsum_setting *setting, const vsum_weighted_job *job,
                            vsum_plan *plan);
void vsum_add_rows(const vsum_setting *setting, const vsum_scatter_job *job, vsum_plan *plan);
void vsum_add_chains(const vsum_setting *setting, const vsum_scatter_job *job, vsum_plan *plan);
