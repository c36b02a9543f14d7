/* The C ABI's argument checks, which are the same for every device. */
#pragma once

#include "core/job.h"
#include "core/map.h"
#include "core/weighted.h"

#ifdef __cplusplus
extern "C" {
#endif

vsum_status vsum_check_pointer(const void *pointer, size_t alignment);
/* For a tensor of a known type. It counts the elements. */
vsum_status vsum_check_tensor(const vsum_tensor *tensor, int64_t *count);
/* For a tensor of several elements. */
bool vsum_overlaps_itself(const vsum_tensor *tensor);

vsum_status vsum_check_reduction(const vsum_reduction *given, vsum_job *job);
vsum_status vsum_check_scatter(const vsum_scatter *scatter, vsum_scatter_job *job);
vsum_status vsum_check_weighted(const vsum_weighted *sum, vsum_weighted_job *job);
vsum_status vsum_check_sampling(const vsum_sampling *sampling, vsum_weighted_job *job);
vsum_status vsum_check_map(const vsum_map *map, vsum_map_job *job);

/* For the short forms, which take fewer types. */
vsum_status vsum_check_short_inputs(const vsum_tensor *inputs, int64_t count);
vsum_status vsum_check_short_out(const void *out, vsum_dtype dtype);

#ifdef __cplusplus
}
#endif
