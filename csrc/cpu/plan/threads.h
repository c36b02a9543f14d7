/* Runs a task in parts on the caller's threads, each in the default floating-point mode. */
#pragma once

#include <stdatomic.h>

#include "core/state.h"
#include "cpu/tuning.h"

typedef struct vsum_parts {
  void (*task)(struct vsum_parts *parts, int32_t part);
  void *work;    /* what the task needs */
  int32_t count; /* the task runs once for each */
  atomic_flag lock;
} vsum_parts;

/* One part runs on the calling thread, and then `threads` may be null. */
void vsum_run_parts(const vsum_threads *threads, int32_t count,
                    void (*task)(vsum_parts *parts, int32_t part), void *work);

/* In a task: false only if no arithmetic has overflowed since the task began, or last asked. */
bool vsum_may_have_overflowed(void);

/* How many threads this many terms are worth: at least 1. `threads` may be null. */
static inline int32_t vsum_parts_for(const vsum_threads *threads, int64_t terms) {
  const int64_t worth = terms / VSUM_TERMS_PER_THREAD;
  if (!threads || threads->count < 2 || worth < 2) return 1;
  return worth < threads->count ? (int32_t)worth : threads->count;
}

/* Where a part's share of `count` things begins, at a multiple of `unit`. For 100 things in units
 * of 32, parts 0 to 2 of 3 begin at 0, 32 and 64. Any later part begins at 100, and so is empty. */
static inline int64_t vsum_share(int64_t count, int64_t unit, int32_t part, int32_t parts) {
  if (part == 0 || part >= parts) return part ? count : 0;
  const int64_t units = (count + unit - 1) / unit;
  return (int64_t)((vsum_i128)units * part / parts) * unit;
}

/* For the moment in which a task adds its part to a shared result. */
static inline void vsum_lock(vsum_parts *parts) {
  while (atomic_flag_test_and_set_explicit(&parts->lock, memory_order_acquire)) continue;
}

static inline void vsum_unlock(vsum_parts *parts) {
  atomic_flag_clear_explicit(&parts->lock, memory_order_release);
}

/* In a task: starts or stops rounding up. Only call a function that is not inlined in between. */
void vsum_round_up(bool up);
