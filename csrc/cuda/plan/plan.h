/* A plan: launches, each with its kernel, its grid and its arguments. Planners are pure functions
 * of a job and a setting. They queue nothing, and running a plan decides nothing. */
#pragma once

#include "core/job.h"
#include "core/scatter.h"
#include "cuda/hooks.h"
#include "cuda/params/cumsum.h"
#include "cuda/params/groups.h"
#include "cuda/params/map.h"
#include "cuda/params/product.h"
#include "cuda/params/scatter.h"
#include "cuda/params/whole.h"
#include "cuda/plan/card.h"
#include "vsum_clip.h"

/* All that a plan depends on, besides its job. */
typedef struct vsum_setting {
  vsum_card card;
  vsum_workspace *workspace;
  bool on_demand;    /* as in vsum_memory */
  int forced_blocks; /* hooks.h sets the rest, for tests */
  int forced_loads, forced_scatter;
  unsigned long long *redone;
} vsum_setting;

/* A template in cuda/kernels. */
typedef struct vsum_family {
  const char *name;    /* for people and tests */
  const char *header;  /* that defines it */
  const char *pattern; /* an instance in C++, with %d for each constant */
} vsum_family;

/* The constants are types, modes and loads. They are never a tensor's sizes, so that a new shape
 * seldom needs a new kernel. */
enum { kMostConstants = 14 };
typedef struct vsum_kernel {
  const vsum_family *family;
  int constants[kMostConstants];
} vsum_kernel;

typedef struct vsum_launch {
  vsum_kernel kernel;
  int64_t blocks, slices; /* the grid's x and y; 0 slices are 1 */
  int threads;            /* 0 is kThreads */
  bool early;             /* it may start before the kernel ahead ends, and waits for that itself */
  void *arguments[6];     /* in the plan */
  const char *reads, *adds_in; /* these three are for people and tests */
  int team;
} vsum_launch;

enum { kMostLaunches = 9, kMostScratchPointers = 16 };

/* The part of a plan that can be printed. */
typedef struct vsum_outline {
  const char *engine, *method; /* the method is a scatter sum's */
  vsum_term term;
  size_t scratch, cleared; /* bytes: that it needs, and of those, that must start as zero */
  int count;
  vsum_launch launches[kMostLaunches];
} vsum_outline;

typedef struct vsum_whole_arguments {
  struct vsum_tiles {
    union {
      vsum_dense dense;
      vsum_paired paired;
      vsum_list list;
      vsum_masked masked;
      vsum_gathered gathered;
    } source;
    unsigned count;
  } first, exact; /* for a first pass, and for the kernel that makes the total */
  vsum_sink sink;
  vsum_block_bounds bounds;
  vsum_factor factor;
  vsum_workspace *workspace;
  unsigned long long *redone;
} vsum_whole_arguments;

typedef struct vsum_groups_arguments {
  vsum_groups first_groups, exact_groups;
  vsum_first_pass first;
  vsum_exact_pass exact;
} vsum_groups_arguments;

typedef struct vsum_scatter_arguments {
  vsum_sources sources;
  vsum_outputs outputs;
  vsum_scan scan;
  vsum_scalars scalars;
  vsum_grouping grouping;
  vsum_gather gather;
  vsum_chains chains;
  vsum_weighted_gather weighted;
  vsum_grid_gradient sampling;
  vsum_images images;
  vsum_clear clear_scalars, clear_counts;
} vsum_scatter_arguments;

typedef struct vsum_map_arguments {
  vsum_map_job job;
  vsum_map_items items;
} vsum_map_arguments;

/* It points into itself, so it cannot be copied. */
typedef struct vsum_plan {
  vsum_outline outline;
  /* Scratch memory comes after the plan, and these pointers among the arguments are set then. */
  size_t scratch_used;
  int pointer_count;
  struct {
    void *pointer;
    size_t offset;
  } pointers[kMostScratchPointers];
  union {
    vsum_totals totals;
    vsum_whole_arguments whole;
    vsum_groups_arguments groups;
    vsum_scatter_arguments scatter;
    vsum_map_arguments map;
    vsum_product_arguments product;
    vsum_cumsum_arguments cumsum;
  };
} vsum_plan;

/* What becomes of each plan of a job: a list may need several. A failure ends the planning. */
typedef struct vsum_taker {
  vsum_status (*take)(void *owner, vsum_plan *plan);
  void *owner;
} vsum_taker;

vsum_status vsum_plan_reduction(const vsum_setting *setting, const vsum_job *job, vsum_taker taker);
vsum_status vsum_plan_scatter(const vsum_setting *setting, const vsum_scatter_job *job,
                              vsum_taker taker);
vsum_status vsum_plan_weighted(const vsum_setting *setting, const vsum_weighted_job *job,
                               vsum_taker taker);
vsum_status vsum_plan_map(const vsum_setting *setting, const vsum_map_job *job, vsum_taker taker);
vsum_status vsum_plan_clip(const vsum_setting *setting, const vsum_clip *clip, vsum_taker taker);

/* These plan common calls of one floating type, whose data is never read. */
void vsum_list_cumsums(const vsum_setting *setting, vsum_dtype dtype, vsum_taker taker);
void vsum_list_products(const vsum_setting *setting, vsum_dtype dtype, vsum_taker taker);

/* Takes a plan by writing the bytes of scratch memory that it needs. */
vsum_taker vsum_measurer(size_t *size);

/* Points the arguments into scratch memory of the size that the plan asks for. */
void vsum_give_scratch(vsum_plan *plan, char *scratch);

/* Writes the kernel's header, a space, and its name in C++. That is all that compiling it takes. */
enum { kMostKernelText = 256 };
void vsum_describe_kernel(const vsum_kernel *kernel, char text[kMostKernelText]);

/* Prints key=value words: a line for the plan, and one for each launch. */
void vsum_print_outline(const vsum_outline *outline, int launches, char *text, size_t size);
