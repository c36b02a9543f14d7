/* The CPU back end: plan/ chooses how to do a job, engines/ does it, read/ fetches elements for the
 * vector loops in loops/, and isa/ compiles those for each instruction set. */
#pragma once

#include "core/job.h"

/* Refuses a job that reads a total out of range. */
vsum_status vsum_reduce_job(const vsum_job *job, const vsum_threads *threads);
