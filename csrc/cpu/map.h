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
