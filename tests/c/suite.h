/* The C ABI's tests for any back end. A test program defines these functions, and runs the suite.
 */
#pragma once

#include "check.h"

void *upload(const void *host, size_t bytes); /* into an allocation of just that size */
void download(void *host, const void *memory, size_t bytes);
void release(void *memory);
vsum_status sum(const vsum_tensor *input, void *out, vsum_dtype dtype);
vsum_status add(vsum_state *state, const vsum_tensor *inputs, int64_t count);
vsum_status merge(vsum_state *state, const vsum_state *other);
vsum_status round_state(const vsum_state *state, void *out, vsum_dtype dtype);

/* `scale` is about the size of the largest input. */
void run_suite(int64_t scale);
