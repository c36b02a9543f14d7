/* The C ABI's tests for any back end. A test program defines these functions, and runs the suite.
 */
#pragma once

#include "oracle.h"

void *upload(const void *host, size_t bytes); /* into an allocation of just that size */
void download(void *host, const void *memory, size_t bytes);
void release(void *memory);
vsum_status reduce(const vsum_reduction *reduction);
vsum_status scatter_add(const vsum_scatter *scatter);
vsum_status weighted_add(const vsum_weighted *sum);
vsum_status sample_backward(const vsum_sampling *sampling);
vsum_status separable_map(const vsum_map *map);
vsum_status sum(const vsum_tensor *input, void *out, vsum_dtype dtype);
vsum_status add(vsum_state *state, const vsum_tensor *inputs, int64_t count);
vsum_status merge(vsum_state *state, const vsum_state *other);
vsum_status round_state(const vsum_state *state, void *out, vsum_dtype dtype);

/* With VSUM_TEST_PART set below PARTS, a run takes only its share, so that several can compile
 * their kernels at once. With VSUM_TEST_ONLY, it takes only the parts whose names start so. */
enum { PARTS = 16 };
bool takes_part(const char *name);

/* `scale` is about the size of the largest input. */
void run_suite(int64_t scale);

/* Parts of the suite, in reductions.c. The random cases have the seeds from `seed` on. In the
 * environment, VSUM_TEST_SCALE, VSUM_TEST_CASES and VSUM_TEST_SEED override the arguments, and
 * VSUM_TEST_VERBOSE describes each case before it runs. */
void test_reductions(int64_t scale, int64_t cases, uint64_t seed);
void test_the_one_output_may_be_an_input(void);
void test_what_an_fp64_sum_would_lose(void);
void test_refused_reductions(void);

/* In scatters.c, with the same settings. VSUM_TEST_SCATTERS overrides the number of these cases
 * alone, which is otherwise a third of `cases`. */
void test_scatters(int64_t scale, int64_t cases, uint64_t seed);
void test_refused_scatters(void);

/* Each in the file of its name. */
void test_maps(int cases, uint64_t seed);
void test_cumsums(int64_t scale);
void test_products(int64_t scale);
void test_weighted_sums(int cases, uint64_t seed);
