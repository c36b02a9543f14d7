/* Plans running sums: of rows in tiles, or of columns with a thread for each. */
#include "cuda/plan/cumsum.h"

#include "cuda/plan/planner.h"
#include "cuda/plan/walk.h"

static const vsum_family rows_family = {"cumsum_rows", "cumsum/rows.cuh",
                                        "cumsum::rows_kernel<cumsum::Types<%d, %d>>"},
                         columns_family = {"cumsum_columns", "cumsum/columns.cuh",
                                           "cumsum::columns_kernel<cumsum::Types<%d, %d>, %d>"};

/* None of these can change a result. */
enum {
  kAheadsInL2 = 7,   /* tiles that are prefetched further ahead are evicted before their turn */
  kLeastColumns = 4, /* side by side; fewer are read as strided rows */
  kEnoughColumnsPerSm = 160, /* with fewer, reading twice in segments is quicker */
  kSegmentsPerSm = 640,
  kShortestSegment = 64,
  kBytesPerTotalsByte = 24, /* of x and out; but the segments' totals may always take the next */
  kFreeTotalsBytes = 1 << 20
};

static const char *adds_in(const vsum_cumsum_job *job) {
  if (job->out_dtype == VSUM_I64) return "integer";
  return vsum_cumsum_word_size(job->dtype, job->out_dtype) == 8 ? "bounds" : "interval";
}

static void set_arrays(const vsum_cumsum_job *job, const vsum_dims *dims,
                       vsum_cumsum_arrays *arrays) {
  arrays->x = job->x;
  arrays->out = job->out;
  arrays->axes.count = 0;
  arrays->walk = vsum_make_walk(dims, &arrays->axes);
}

/* Whether the array's rows lie end to end. */
static bool is_contiguous(const vsum_cumsum_job *job, int array) {
  return job->along.strides[array] == 1 && job->lines.ndim == 1 &&
         (job->lines.count == 1 || job->lines.dims[0].strides[array] == job->along.size);
}

static bool is_aligned(const char *data, vsum_dtype dtype, int elements) {
  return !((uintptr_t)data % (size_t)(elements * size_of(dtype)));
}

/* Any scratch that it reserves must be the plan's first, as that is what can be cleared. */
static vsum_launch rows_launch(const vsum_setting *setting, const vsum_cumsum_job *job,
                               vsum_plan *plan) {
  vsum_cumsum_rows *rows = &plan->cumsum.rows;
  const int word_size = vsum_cumsum_word_size(job->dtype, job->out_dtype);
  const int tile = kCumsumTileBytes / word_size, per_vector = kVectorBytes / word_size;
  const int64_t length = job->along.size, count = length * job->lines.count;
  const bool contiguous = is_contiguous(job, VSUM_X) && is_contiguous(job, VSUM_OUT);

  vsum_dims dims;
  dims.count = count;
  dims.ndim = 1;
  dims.dims[0] = job->along;
  if (!contiguous && job->lines.count > 1) {
    dims.ndim = length > 1;
    for (int d = 0; d < job->lines.ndim; ++d) dims.dims[dims.ndim++] = job->lines.dims[d];
  }
  if (contiguous) dims.dims[0].size = count;
  dims.dims[0].strides[kInRow] = 1;
  rows->straight = dims.dims[0].size;
  set_arrays(job, &dims, &rows->arrays);
  rows->length = length;
  rows->count = count;
  rows->starts = 0;
  for (int64_t i = 0; i < 32; i += length) rows->starts |= UINT32_C(1) << i;
  rows->dense = contiguous && is_aligned(job->x, job->dtype, per_vector) &&
                is_aligned(job->out, job->out_dtype, per_vector);
  rows->redone = setting->redone;

  /* Tiles of whole rows need nothing of each other, which is worth some idle threads. */
  int64_t unit = length;
  while (rows->dense && unit % per_vector) unit *= 2;
  const int64_t whole = count <= tile ? tile : tile / unit * unit;
  const bool chained = whole * 4 < tile * 3;
  rows->span = chained ? tile : (int)whole;
  const int64_t tiles = divide_up(count, rows->span);
  rows->ahead = (int)(((int64_t)setting->card.l2_mib << 20) / kAheadsInL2 / size_of(job->dtype));
  rows->records = NULL;
  if (chained) {
    const int64_t words = vsum_cumsum_words(job->dtype, job->out_dtype);
    vsum_reserve(plan, (void *)&rows->records, words * tiles * (int64_t)sizeof *rows->records);
    plan->outline.cleared = plan->outline.scratch;
  }
  return (vsum_launch){.kernel = {&rows_family, {job->dtype, job->out_dtype}},
                       .blocks = tiles,
                       .arguments = {rows},
                       .reads = rows->dense ? "vectors" : "elements",
                       .adds_in = adds_in(job),
                       .team = kThreads};
}

static int64_t segments_for(const vsum_setting *setting, const vsum_cumsum_job *job) {
  const int64_t columns = job->lines.count, length = job->along.size, sms = setting->card.sms;
  if (setting->forced_blocks) return setting->forced_blocks;
  if (columns >= sms * kEnoughColumnsPerSm) return 1;
  const int64_t bytes = columns * length * (size_of(job->dtype) + size_of(job->out_dtype));
  const int64_t affordable = most_of(bytes / kBytesPerTotalsByte, kFreeTotalsBytes) /
                             (vsum_cumsum_words(job->dtype, job->out_dtype) * 8 * columns);
  const int64_t segments =
      least_of(least_of(sms * kSegmentsPerSm / columns, affordable + 1), length / kShortestSegment);
  return segments < 3 ? 1 : segments; /* two would take as long, as each is read twice */
}

static vsum_launch columns_launch(const vsum_cumsum_job *job, vsum_cumsum_columns *columns,
                                  bool writes) {
  const int64_t threads = job->lines.count * (columns->segments - !writes);
  return (vsum_launch){.kernel = {&columns_family, {job->dtype, job->out_dtype, writes}},
                       .blocks = divide_up(threads, kColumnThreads),
                       .threads = kColumnThreads,
                       .arguments = {columns},
                       .adds_in = adds_in(job),
                       .team = 1};
}

/* The segments' totals, and then their running sums. Those are sums of integers, word by word. */
static void add_totals(const vsum_setting *setting, const vsum_cumsum_job *job, vsum_plan *plan) {
  vsum_cumsum_columns *columns = &plan->cumsum.columns;
  const int64_t length = columns->segments - 1;
  const int64_t lines = vsum_cumsum_words(job->dtype, job->out_dtype) * job->lines.count;
  const vsum_cumsum_job of_totals = {.dtype = VSUM_I64,
                                     .out_dtype = VSUM_I64,
                                     .along = {length, {1, 0, 1}},
                                     .lines = {lines, 1, {{lines, {length, 0, length}}}}};
  const vsum_launch first = columns_launch(job, columns, false);
  const vsum_launch second = rows_launch(setting, &of_totals, plan);
  vsum_add_launch(plan, &first);
  vsum_add_launch(plan, &second);
  vsum_reserve(plan, (void *)&plan->cumsum.rows.arrays.x, 0);
  vsum_reserve(plan, (void *)&plan->cumsum.rows.arrays.out, 0);
  vsum_reserve(plan, (void *)&columns->totals, lines * length * (int64_t)sizeof *columns->totals);
}

static vsum_launch plan_columns(const vsum_setting *setting, const vsum_cumsum_job *job,
                                vsum_plan *plan) {
  vsum_cumsum_columns *columns = &plan->cumsum.columns;
  set_arrays(job, &job->lines, &columns->arrays);
  columns->length = job->along.size;
  columns->x_step = job->along.strides[VSUM_X];
  columns->out_step = job->along.strides[VSUM_OUT];
  columns->segment_length =
      divide_up(columns->length, segments_for(setting, job) * kColumnBatch) * kColumnBatch;
  columns->segments = divide_up(columns->length, columns->segment_length);
  columns->totals = NULL;
  columns->redone = setting->redone;
  if (columns->segments > 1) add_totals(setting, job, plan);
  return columns_launch(job, columns, true);
}

vsum_status vsum_plan_cumsum(const vsum_setting *setting, const vsum_cumsum_job *job,
                             vsum_taker taker) {
  vsum_plan plan;
  vsum_start_plan(&plan, "cumsum", VSUM_TERM_VALUE);
  if (job->lines.count) {
    const bool in_columns = vsum_has_columns(job) && job->lines.dims[0].size >= kLeastColumns;
    const vsum_launch last =
        in_columns ? plan_columns(setting, job, &plan) : rows_launch(setting, job, &plan);
    if (last.blocks > INT32_MAX) return VSUM_ERROR_TOO_LARGE;
    vsum_add_launch(&plan, &last);
  }
  return taker.take(taker.owner, &plan);
}
