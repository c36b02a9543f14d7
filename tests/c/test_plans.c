/* The CUDA planners alone, with no card, no driver and no data: on cards of every kind and sizes up
 * to the greatest, a plan must be one that CUDA can launch and that vsum.h promises. */
#include "api/checks.h"
#include "check.h"
#include "cuda/plan/plan.h"
#include "tensors.h"

/* Capability; loads, KiB and blocks; slow fp64; SMs and L2; an SM's threads and shared memory. */
static const vsum_card cards[] = {
    {75, 4, 16, 1, true, 40, 4, 1024, 64},       {80, 2, 24, 4, false, 108, 40, 2048, 164},
    {89, 4, 32, 2, true, 58, 48, 1536, 100},     {90, 2, 25, 4, false, 132, 50, 2048, 228},
    {100, 4, 56, 4, false, 148, 126, 2048, 228}, {120, 4, 32, 2, true, 1, 2, 1536, 100}};

/* More than any card has bytes. With over twice this many outputs, a grid would be too long. */
#define MOST_ELEMENTS (INT64_C(1) << 38)

static _Alignas(256) vsum_workspace nowhere;

typedef struct limits {
  int launches;
  size_t scratch;
} limits;

static vsum_status check_plan(void *owner, vsum_plan *plan) {
  const limits *most = owner;
  const vsum_outline *outline = &plan->outline;
  CHECK(outline->count <= most->launches && outline->scratch <= most->scratch);
  CHECK(outline->cleared <= outline->scratch);
  for (int i = 0; i < plan->pointer_count; ++i)
    CHECK(plan->pointers[i].offset % 16 == 0 && plan->pointers[i].offset <= outline->scratch);
  for (int i = 0; i < outline->count; ++i) {
    const vsum_launch *launch = &outline->launches[i];
    CHECK(launch->blocks >= 1 && launch->blocks <= INT32_MAX);
    CHECK(launch->slices >= 1 && launch->slices <= UINT16_MAX);
    CHECK(i || !launch->early);
    for (int c = 0; c < kMostConstants; ++c) /* none is a size */
      CHECK(launch->kernel.constants[c] >= 0 && launch->kernel.constants[c] <= 64);
    char text[kMostKernelText];
    vsum_describe_kernel(&launch->kernel, text);
    CHECK(text[strlen(text) - 1] == '>');
  }
  return VSUM_OK;
}

static vsum_dtype any_float(void) {
  return (vsum_dtype)(VSUM_F32 + below(4));
}

/* Up to four dimensions, in any order and with gaps, at any alignment. */
static vsum_tensor any_tensor(vsum_dtype dtype, int64_t sizes[4], int64_t strides[4]) {
  const int64_t ndim = 1 + below(4), first = below(ndim);
  int64_t left = MOST_ELEMENTS, stride = 1 + one_in(8);
  for (int64_t i = 0; i < ndim; ++i) {
    const int64_t d = (first + i) % ndim, size = any_size(left);
    sizes[d] = one_in(2) && size > 8 ? size / 8 * 8 : size;
    strides[d] = stride;
    left /= sizes[d];
    stride = stride * sizes[d] + one_in(8);
  }
  const char *data = (char *)&nowhere + (one_in(4) ? below(8) * vsum_format_of(dtype).size : 0);
  return (vsum_tensor){data, dtype, 0, ndim, sizes, strides};
}

static void check_reduction(const vsum_setting *setting) {
  int64_t sizes[4], strides[4];
  const vsum_tensor x = any_tensor(one_in(8) ? VSUM_I32 : any_float(), sizes, strides);
  const vsum_tensor both[] = {x, x}, mask = {&nowhere, VSUM_BOOL, 0, x.ndim, sizes, NULL};
  const vsum_function function = (vsum_function)(VSUM_SUM + below(VSUM_STD));
  const vsum_dtype total = vsum_total_for(vsum_recipe_of(function).term, true);
  const vsum_reduction reduction = {.size = sizeof reduction,
                                    .function = function,
                                    .inputs = both,
                                    .count = function == VSUM_DOT ? 2 : 1,
                                    .kept = (uint64_t)below(1 << x.ndim),
                                    .out = &nowhere,
                                    .out_dtype = one_in(8) ? total : any_float(),
                                    .where = function != VSUM_DOT && one_in(4) ? &mask : NULL};
  vsum_job job;
  CHECK(vsum_check_reduction(&reduction, &job) == VSUM_OK);
  CHECK(!vsum_plan_reduction(setting, &job, (vsum_taker){check_plan, &(limits){2, 4 << 20}}));
}

static void check_scatter(const vsum_setting *setting) {
  int64_t sizes[4], strides[4], x_sizes[4], along_dim[4] = {0};
  const vsum_tensor source = any_tensor(any_float(), sizes, strides);
  const int64_t dim = below(source.ndim);
  int64_t most_targets = MOST_ELEMENTS;
  for (int64_t d = 0; d < source.ndim; ++d) most_targets /= d == dim ? 1 : (x_sizes[d] = sizes[d]);
  x_sizes[dim] = any_size(most_targets);
  along_dim[dim] = 1;
  const vsum_scatter scatter = {
      .size = sizeof scatter,
      .dim = (int32_t)dim,
      .x = {&nowhere, source.dtype, 0, source.ndim, x_sizes, NULL},
      .index = {&nowhere, VSUM_I64, 0, source.ndim, sizes, one_in(2) ? along_dim : NULL},
      .source = source,
      .out = (char *)&nowhere + 16 * below(2)};
  vsum_scatter_job job;
  CHECK(vsum_check_scatter(&scatter, &job) == VSUM_OK);
  CHECK(!vsum_plan_scatter(setting, &job, (vsum_taker){check_plan, &(limits){9, SIZE_MAX}}));
}

int main(void) {
  for (int i = 0; i < 300000; ++i) {
    const vsum_setting setting = {.card = cards[below(sizeof cards / sizeof *cards)],
                                  .workspace = &nowhere,
                                  .on_demand = one_in(2)};
    check_reduction(&setting);
    check_scatter(&setting);
  }
  puts("plans passed");
  return 0;
}
