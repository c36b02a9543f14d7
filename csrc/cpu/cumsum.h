#pragma once

#include "core/cumsum.h"

/* For a job that has lines. */
void vsum_cumsum_on_cpu(const vsum_cumsum_job *job, const vsum_threads *threads);
