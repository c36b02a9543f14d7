/* Compiles kernels before any call needs them. The common ones are found by planning common calls,
 * for a typical card and with data that is never read. */
#include <stdlib.h>
#include <string.h>

#include "api/checks.h"
#include "cuda/hooks.h"
#include "cuda/plan/fused.h"
#include "cuda/plan/plan.h"
#include "cuda/runtime/cache.h"

typedef struct lister {
  vsum_setting setting;
  vsum_taker taker;
  void (*visit)(const char *kernel);
} lister;

static _Alignas(256) vsum_workspace nowhere;

/* The device is a compute capability. The cards of one differ only in when they take each kernel.
 */
static int ask_typical(int capability, vsum_attribute attribute) {
  const bool for_servers = capability == 80 || capability == 90 || capability == 100;
  switch (attribute) {
      /* clang-format off */
    case kMajor:            return capability / 10;
    case kMinor:            return capability % 10;
    case kFp64Ratio:        return for_servers ? 2 : 64;
    case kSms:              return 128;
    case kL2Bytes:          return 50 << 20;
    case kThreadsPerSm:     return 1536;
    case kSharedBytesPerSm: return (for_servers ? 164 : 100) << 10;
    case kMemoryKhz:
    case kBusBits:          break;
      /* clang-format on */
  }
  return 0;
}

static vsum_status visit_kernels(void *owner, vsum_plan *plan) {
  for (int i = 0; i < plan->outline.count; ++i) {
    char text[kMostKernelText];
    vsum_describe_kernel(&plan->outline.launches[i].kernel, text);
    ((const lister *)owner)->visit(text);
  }
  return VSUM_OK;
}

static void list_reduction(const lister *list, vsum_reduction reduction) {
  reduction.size = sizeof reduction;
  reduction.out = &nowhere;
  vsum_job job;
  if (!vsum_check_reduction(&reduction, &job))
    vsum_plan_reduction(&list->setting, &job, list->taker);
}

/* Each function of a matrix: whole, of its rows and of its columns. */
static void list_matrix(const lister *list, vsum_dtype dtype, const int64_t sizes[2],
                        const int64_t *strides) {
  const vsum_function functions[] = {VSUM_SUM, VSUM_NORM, VSUM_DOT, VSUM_VAR};
  const vsum_tensor x = {&nowhere, dtype, 0, 2, sizes, strides}, both[] = {x, x};
  const vsum_tensor mask = {&nowhere, VSUM_BOOL, 0, 2, sizes, NULL};
  for (uint64_t kept = 0; kept <= 2; ++kept) {
    vsum_reduction reduction = {.inputs = both,
                                .kept = kept,
                                .out_dtype = dtype == VSUM_F64        ? VSUM_F64
                                             : vsum_is_integer(dtype) ? VSUM_I64
                                                                      : VSUM_F32};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; ++i) {
      reduction.function = functions[i];
      reduction.count = functions[i] == VSUM_DOT ? 2 : 1;
      list_reduction(list, reduction);
    }
    reduction.function = VSUM_MEAN;
    reduction.where = &mask;
    list_reduction(list, reduction);
  }
}

/* The norm of a list and its clipping, and what accumulators do. */
static void list_training(const lister *list, vsum_dtype dtype, int64_t count) {
  const bool doubles = dtype == VSUM_F64;
  const vsum_dtype result = doubles ? VSUM_F64 : VSUM_F32;
  const vsum_tensor x = {&nowhere, dtype, 0, 1, &count, NULL}, both[] = {x, x};
  list_reduction(list, (vsum_reduction){
                           .function = VSUM_NORM, .inputs = both, .count = 2, .out_dtype = result});
  const vsum_clip clip = {&(vsum_gradient){&nowhere, count}, 1, dtype, {0}};
  vsum_plan_clip(&list->setting, &clip, list->taker);

  const vsum_function functions[] = {VSUM_SUM, VSUM_VAR};
  for (size_t i = 0; i < sizeof functions / sizeof *functions; ++i) {
    const vsum_tensor total = {.data = &nowhere,
                               .dtype = vsum_total_for(vsum_recipe_of(functions[i]).term, doubles)};
    vsum_reduction step = {
        .function = functions[i], .inputs = &x, .count = 1, .out_dtype = total.dtype};
    list_reduction(list, step);
    step.inputs = &total;
    step.out_dtype = result;
    list_reduction(list, step);
  }
}

/* An index_add of [sources, width] into [targets, width]. */
static void list_scatter(const lister *list, vsum_dtype dtype, int64_t targets, int64_t sources,
                         int64_t width) {
  const int64_t x_sizes[] = {targets, width}, sizes[] = {sources, width}, along_rows[] = {1, 0};
  const vsum_scatter scatter = {.size = sizeof scatter,
                                .x = {&nowhere, dtype, 0, 2, x_sizes, NULL},
                                .index = {&nowhere, VSUM_I64, 0, 2, sizes, along_rows},
                                .source = {&nowhere, dtype, 0, 2, sizes, NULL},
                                .out = &nowhere};
  vsum_scatter_job job;
  if (!vsum_check_scatter(&scatter, &job)) vsum_plan_scatter(&list->setting, &job, list->taker);
}

/* The gradient of gathering along rows. */
static void list_lines(const lister *list, vsum_dtype dtype, int64_t width) {
  const int64_t sizes[] = {1 << 12, width};
  const vsum_tensor x = {&nowhere, dtype, 0, 2, sizes, NULL};
  const vsum_scatter scatter = {sizeof scatter, 1, x, {&nowhere, VSUM_I64, 0, 2, sizes, NULL}, x,
                                .out = &nowhere};
  vsum_scatter_job job;
  if (!vsum_check_scatter(&scatter, &job)) vsum_plan_scatter(&list->setting, &job, list->taker);
}

/* A sparse matrix times a dense one, by coordinates and by rows. */
static void list_weighted(const lister *list, vsum_dtype dtype) {
  const int64_t terms = 1 << 20, sizes[] = {1 << 16, 128}, index_sizes[] = {terms, 128},
                along_rows[] = {1, 0};
  const vsum_tensor dense = {&nowhere, dtype, 0, 2, sizes, NULL},
                    picks = {&nowhere, VSUM_I64, 0, 1, &terms, NULL};
  vsum_weighted sum = {.size = sizeof sum,
                       .x = dense,
                       .source = dense,
                       .picks = &picks,
                       .out = &nowhere,
                       .index = &(vsum_tensor){&nowhere, VSUM_I64, 0, 2, index_sizes, along_rows}};
  vsum_weighted_job job;
  if (!vsum_check_weighted(&sum, &job)) vsum_plan_weighted(&list->setting, &job, list->taker);
  sum.index = NULL;
  sum.offsets = &(vsum_tensor){&nowhere, VSUM_I64, 0, 1, sizes, NULL};
  if (!vsum_check_weighted(&sum, &job)) vsum_plan_weighted(&list->setting, &job, list->taker);
}

/* The gradients of a linear sampling. */
static void list_sampling(const lister *list, vsum_dtype dtype, int64_t channels, int64_t samples) {
  vsum_weighted_job job;
  const vsum_sampling sampling = {
      .size = sizeof sampling,
      .image = {&nowhere, dtype, 0, 4, (const int64_t[]){8, channels, 64, 64}, NULL},
      .grid = {&nowhere, dtype, 0, 3, (const int64_t[]){8, samples, 2}, NULL},
      .gradient = {&nowhere, dtype, 0, 3, (const int64_t[]){8, channels, samples}, NULL},
      .image_gradient = &nowhere,
      .grid_gradient = &nowhere};
  if (!vsum_check_sampling(&sampling, &job)) vsum_plan_weighted(&list->setting, &job, list->taker);
}

/* The gradient of resizing, averaging or max pooling, for a batch of images of this side. */
static void list_map(const lister *list, vsum_dtype dtype, vsum_map_axis axis, int64_t side,
                     int64_t source_side) {
  const int64_t sizes[] = {8, 64, side, side}, source_sizes[] = {8, 64, source_side, source_side};
  const bool chooses = axis.kind == VSUM_MAP_ADAPTIVE_WINDOWS && !axis.counts;
  const vsum_map map = {.size = sizeof map,
                        .out_dtype = dtype,
                        .source = {&nowhere, dtype, 0, 4, source_sizes, NULL},
                        .axes = {axis, axis},
                        .divisor = 1,
                        .chosen = chooses ? (const int64_t *)&nowhere : NULL,
                        .out = &nowhere,
                        .out_sizes = sizes};
  vsum_map_job job;
  if (!vsum_check_map(&map, &job)) vsum_plan_map(&list->setting, &job, list->taker);
}

void vsum_private_cuda_list_kernels(int32_t capability, void (*visit)(const char *kernel)) {
  static const vsum_dtype types[] = {VSUM_F32, VSUM_BF16, VSUM_F16, VSUM_F64};
  static const int64_t matrices[][2] = {{16, 16},     {32, 96},          {8192, 1024},
                                        {1 << 20, 4}, {4, 1 << 20},      {1 << 18, 31},
                                        {8192, 1001}, {1 << 16, 1 << 14}};
  static const int64_t scatters[][3] = {
      {10, 100, 16},         {1 << 16, 1 << 20, 128}, {1 << 16, 1 << 20, 33}, {1 << 10, 1 << 22, 1},
      {1 << 20, 1 << 22, 1}, {1 << 24, 1 << 12, 64},  {1 << 24, 1 << 12, 1}};
  lister list = {.setting = {.card = vsum_read_card(ask_typical, capability),
                             .workspace = &nowhere,
                             .on_demand = true},
                 .taker = {visit_kernels, &list},
                 .visit = visit};
  for (size_t t = 0; t < sizeof types / sizeof *types; ++t) {
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; ++i)
      list_matrix(&list, types[t], matrices[i], NULL);
    list_matrix(&list, types[t], (const int64_t[]){8192, 1024}, (const int64_t[]){2048, 2});
    list_matrix(&list, types[t], (const int64_t[]){8192, 1000}, (const int64_t[]){1024, 1});
    vsum_list_cumsums(&list.setting, types[t], list.taker);
    vsum_list_products(&list.setting, types[t], list.taker);
    list_training(&list, types[t], 1 << 10);
    list_training(&list, types[t], 1 << 24);
    for (size_t i = 0; i < sizeof scatters / sizeof *scatters; ++i)
      list_scatter(&list, types[t], scatters[i][0], scatters[i][1], scatters[i][2]);
    list_lines(&list, types[t], 1 << 10);
    list_lines(&list, types[t], 1 << 14);
    list_weighted(&list, types[t]);
    vsum_list_fused(&list.setting, types[t], list.taker);
    list_sampling(&list, types[t], 1, 81);
    list_sampling(&list, types[t], 3, 4096);
    list_sampling(&list, types[t], 64, 4096);
    list_map(&list, types[t], (vsum_map_axis){.kind = VSUM_MAP_LINEAR}, 64, 128);
    list_map(&list, types[t], (vsum_map_axis){.kind = VSUM_MAP_LINEAR}, 1, 64);
    for (int counts = VSUM_COUNT_NOTHING; counts <= VSUM_COUNT_INSIDE; ++counts)
      list_map(&list, types[t],
               (vsum_map_axis){.kind = VSUM_MAP_ADAPTIVE_WINDOWS, .counts = counts}, 64, 32);
  }
  /* Counts, as of right answers or of tokens. */
  list_matrix(&list, VSUM_I64, (const int64_t[]){8192, 1024}, NULL);
}

vsum_status vsum_private_cuda_compile(int32_t capability, const char *kernel, int32_t *kept) {
  vsum_code code;
  bool on_disk = false;
  const vsum_status status = vsum_find_code(kernel, capability, true, &code, &on_disk);
  if (!status) free(code.bytes);
  *kept = on_disk;
  return status;
}
