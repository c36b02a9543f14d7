/* The planner of the group engine, in stages:
 *
 *   kernel.c       which kernel makes the first pass
 *   teams.c        how its threads share the outputs, by way of sharing.c
 *   exact_pass.c   the same two for the exact pass
 *   groups.c       which passes there are, and their arguments */
#pragma once

#include "cuda/plan/planner.h"
#include "cuda/plan/walk.h"

enum {
  kScratchPerKernel = 2 << 20, /* half of the 4 MiB that a call may ask for */
  kExactSharedKib = 40         /* the cells, and a few words for each thread */
};

/* What a kernel asks of the way that its work is shared. */
typedef struct vsum_wants {
  int64_t slots; /* of each output */
  int outputs_per_place;
  int strip_bits;       /* neighbouring threads take up to this many bits of places */
  int slots_per_thread; /* a team is made no larger than leaves each member this many */
  int least_team_bits;
  int64_t wave;        /* the blocks that run at once */
  int turns_per_split; /* to split into blocks this short, or 0 for no more than run at once */
} vsum_wants;

typedef struct vsum_sharing {
  vsum_teams teams;
  int64_t groups, splits;
  int64_t turns; /* the slots that a thread takes, over all splits */
} vsum_sharing;

/* Whether neighbouring outputs are closer in memory than one output's terms, as columns are. */
bool vsum_lies_across(const vsum_layout *layout);
vsum_sharing vsum_share(const vsum_setting *setting, const vsum_layout *layout, vsum_wants wants);
vsum_sharing vsum_one_thread_each(const vsum_layout *layout, const vsum_walk *walk);

/* A first-pass kernel: its constants, and what follows from them. */
typedef struct vsum_first_kernel {
  vsum_mode mode;
  vsum_reading reading;
  vsum_adder adder;
  int per_load, steps, outputs; /* a slot's elements in a load, and loads; a thread's outputs */
  int sum_size;                 /* bytes, of an output's sum */
  bool can_redo;                /* its own outputs, if it has no splits */
  int blocks_per_sm;
  int64_t wave;
  vsum_row_ends ends;
} vsum_first_kernel;

vsum_first_kernel vsum_choose_first_kernel(const vsum_setting *setting, const vsum_task *task);

/* These two choose the sharing, and set the line or the walk in `groups`. */
vsum_sharing vsum_share_by_teams(const vsum_setting *setting, const vsum_layout *layout,
                                 const vsum_first_kernel *kernel, vsum_groups *groups);
vsum_sharing vsum_share_few_terms(const vsum_setting *setting, const vsum_layout *layout,
                                  const vsum_first_kernel *kernel, vsum_groups *groups,
                                  int *packed_rows);

/* The words of a total in the exact pass, with any count. */
int vsum_exact_words(const vsum_task *task);
/* Smaller teams would make more places than a block has cells for. */
int vsum_least_exact_team_bits(const vsum_task *task);
vsum_walk vsum_exact_walk(const vsum_task *task, vsum_axes *axes);
vsum_exact_pass vsum_exact_pass_for(const vsum_setting *setting, const vsum_task *task,
                                    const vsum_walk *walk, vsum_teams teams, bool alone);
/* Adds the exact pass as a launch of its own. */
void vsum_add_exact_pass(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan);

/* Sets all but the terms' line or walk and the sharing, which each pass chooses. */
void vsum_describe_groups(const vsum_setting *setting, const vsum_task *task, vsum_groups *groups);
