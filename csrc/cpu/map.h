/* Separable maps on the CPU. */
#pragma once

#include "core/map.h"
#include "vsum_pool.h"

/* It points the job's bands to their tables. */
vsum_status vsum_map_on_cpu(vsum_map_job *job, const vsum_memory *memory,
                            const vsum_threads *threads);
