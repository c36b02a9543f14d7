/* What the engines' planners share. */
#pragma once

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/plan.h"
#include "cuda/plan/tuning.h"

/* One layout, and what becomes of its sums. */
typedef struct vsum_task {
  const vsum_layout *layout;
  vsum_dtype total; /* wide enough for the terms */
  vsum_result result;
  vsum_variance variance;
} vsum_task;

/* Whether each output counts its own terms. */
static inline bool is_counted(const vsum_layout *layout) {
  return layout->term == VSUM_TERM_MOMENTS || vsum_selects(layout);
}

/* The bytes of a number, which is not a total. */
static inline int size_of(vsum_dtype dtype) {
  const int size = vsum_format_of(dtype).size;
  assert(size >= 1 && size <= 8);
  return size;
}

/* The types that have kernels of their own. */
static inline bool is_common(vsum_dtype dtype) {
  return dtype == VSUM_F64 || vsum_is_f32_or_half(dtype);
}

/* The common type that every operand has; or 0, for a kernel that reads any formats. */
static inline vsum_dtype common_type_of(const vsum_layout *layout) {
  const vsum_dtype x = layout->dtypes[VSUM_X];
  return is_common(x) && (layout->masked || x == layout->dtypes[VSUM_Y]) ? x : 0;
}

static inline int64_t busy_threads(const vsum_setting *setting) {
  return (int64_t)setting->card.sms * kBusyThreadsPerSm;
}

/* For a kernel that loops until its work is done, so that any number of blocks will do. */
static inline int64_t allowed_blocks(const vsum_setting *setting, int64_t wanted) {
  return clamp(wanted, 1, setting->forced_blocks ? setting->forced_blocks : INT32_MAX);
}

/* The blocks that run at once, of a kernel that leaves registers for `blocks_per_sm`. */
int64_t vsum_wave(const vsum_setting *setting, int blocks_per_sm, int shared_kib);

/* The blocks for a kernel that reads tiles. */
unsigned vsum_tile_blocks(const vsum_setting *setting, vsum_flight flight, int64_t wave,
                          unsigned tiles);

/* For a first pass that reads dense tiles, and adds them in intervals. */
vsum_flight vsum_bounded_flight(const vsum_card *card);

/* Empties the plan. */
void vsum_start_plan(vsum_plan *plan, const char *engine, vsum_term term);
void vsum_add_launch(vsum_plan *plan, const vsum_launch *launch);

/* Sets the next bytes of scratch memory aside, for the argument's pointer at this address. With no
 * bytes, the pointer shares the next memory that is reserved. */
void vsum_reserve(vsum_plan *plan, void *pointer, int64_t bytes);

/* Hands on a plan that uses the scratch memory of an earlier part of its job. */
vsum_status vsum_take_later_part(vsum_plan *plan, char *scratch, vsum_taker taker);

vsum_sink vsum_sink_for(void *out, vsum_result result, int64_t times);

/* Each of these makes a whole plan. engines.c chooses among the others. */
void vsum_plan_task(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan);
void vsum_plan_totals(const vsum_task *task, bool clear_input, vsum_plan *plan);
void vsum_plan_groups(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan);
bool vsum_suits_whole(const vsum_task *task);
void vsum_plan_whole(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan);

/* Dense inputs of one common type, for one launch. */
typedef struct vsum_inputs {
  vsum_dtype dtype;
  int size;
  uint64_t elements;
  vsum_entry entries[kListCapacity];
} vsum_inputs;

/* One launch takes no more elements than one input may have. */
static inline bool has_room_for(const vsum_inputs *inputs, vsum_entry entry) {
  return inputs->size < kListCapacity && inputs->elements + entry.count <= VSUM_MAX_ELEMENTS;
}

static inline void append(vsum_inputs *inputs, vsum_entry entry) {
  inputs->entries[inputs->size++] = entry;
  inputs->elements += entry.count;
}

/* Returns its tiles. */
unsigned vsum_make_list(const vsum_inputs *inputs, int loads, vsum_list *list);
void vsum_plan_inputs(const vsum_setting *setting, vsum_term term, const vsum_inputs *inputs,
                      vsum_sink sink, vsum_plan *plan);
vsum_status vsum_plan_list(const vsum_setting *setting, const vsum_job *job, vsum_taker taker);
