/* The part of test_cuda.c that knows the engines' constants. */
#pragma once

/* It forces launch shapes, and leaves them forced. */
void test_cuda_bounds(void);
/* Checks the scatter sums' plans and bounds. It undoes any forced shape. */
void test_cuda_scatter(void);
/* Checks which kernels each kind of call takes. It too changes the forced choices. */
void test_cuda_plans(void);
