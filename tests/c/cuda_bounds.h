/* The part of test_cuda.c that knows the engines' constants. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether `reduce` calls the library as the binding does, which opens more plans to it. */
extern bool scratch_on_demand;

extern int card_sms;
extern bool card_is_emulated;
extern void *card_stream;

/* For a vsum_memory whose owner is a null pointer's address. It sets that to memory full of
 * garbage. */
void *lend(void *owner, size_t size);

/* It forces launch shapes, and leaves them forced. */
void test_cuda_bounds(void);
/* Checks the scatter sums' plans and bounds. It undoes any forced shape. */
void test_cuda_scatter(void);
/* Checks which kernels each kind of call takes. It too changes the forced choices. */
void test_cuda_plans(void);
/* Checks the arithmetic of bounds, on the host. */
void test_cuda_intervals(void);
/* Checks moments that the caller keeps. */
void test_cuda_moments(void);
/* Checks the calls of vsum_fused.h. */
void test_cuda_fused(void);
