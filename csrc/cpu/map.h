/* Separable maps on the CPU. */
#pragma once

#include "core/map.h"
#include "cpu/plan/threads.h"
#include "vsum_pool.h"

/* It points the job's bands to their tables. */
vsum_status vsum_map_on_cpu(vsum_map_job *job, const vsum_memory *memory,
                            const vsum_threads *threads);

/* chosen.c. A task whose work is a job that has `chosen`, with its tables filled in. */
void vsum_map_share_of_chosen(vsum_parts *parts, int32_t part);

/* runs.c. If the last axis has long runs of equal outputs, a band of two targets for each source
 * stands for it, with two taps for each. The task, whose work is the whole job, then spreads them.
 */
bool vsum_has_runs(const vsum_map_job *job);
void vsum_fill_in_runs(const vsum_band *whole, const vsum_band *runs, int64_t begin, int64_t end);
void vsum_spread_share_of_runs(vsum_parts *parts, int32_t part);
