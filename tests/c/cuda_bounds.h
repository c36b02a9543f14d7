/* The part of test_cuda.c that knows the engines' constants. */
#pragma once

#include <stdbool.h>

/* Whether `reduce` calls the library as the binding does, which opens more plans to it. */
extern bool scratch_on_demand;

/* It forces launch shapes, and leaves them forced. */
extern int card_sms;
extern bool card_is_emulated;

void test_cuda_bounds(void);
/* Checks the scatter sums' plans and bounds. It undoes any forced shape. */
void test_cuda_scatter(void);
/* Checks which kernels each kind of call takes. It too changes the forced choices. */
void test_cuda_plans(void);
/* Checks the arithmetic of bounds, on the host. */
void test_cuda_intervals(void);
/* Checks moments that the caller keeps. */
void test_cuda_moments(void);
