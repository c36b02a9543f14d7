// The CUDA engine for scatter sums. Each function plans the job, and only `run` queues anything.
#pragma once

#include "core/scatter.h"
#include "cuda/context.cuh"

namespace vsum::scatter {

size_t scratch_size(const Context &context, const vsum_scatter_job &job);
vsum_status run(const Context &context, const vsum_scatter_job &job, void *scratch, size_t size);
vsum_status run(const Context &context, const vsum_scatter_job &job);  // with the context's memory
void print_plan(const Context &context, const vsum_scatter_job &job, char *text, size_t size);

}  // namespace vsum::scatter
