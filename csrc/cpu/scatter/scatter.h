/* The CPU's scatter sums. x is copied to out, and the rest is done in place: a counting sort groups
 * the terms by target, estimates prove most outputs, and exact totals give the others.
 * Single narrow elements first try pairs of bounds, which need no sort. */
#pragma once

#include "core/scatter.h"
#include "vsum_pool.h"

/* `threads` may be null. */
vsum_status vsum_scatter_on_cpu(const vsum_scatter *scatter, const vsum_scatter_job *job,
                                const vsum_memory *memory, const vsum_threads *threads);
