/* Plans a scatter sum, and takes it through its steps: check the index, copy x, and do each task.
 */
#include "cpu/scatter/scatter.h"

#include <stdlib.h>

#include "cpu/plan/scratch.h"
#include "cpu/scatter/groups.h"

typedef struct index_check {
  vsum_layout layout;
  int64_t targets;
  atomic_bool failed;
} index_check;

static void check_share_of_index(vsum_parts *parts, int32_t part) {
  index_check *check = parts->work;
  const vsum_layout *layout = &check->layout;
  const vsum_dims *dims = &layout->reduced;
  const int64_t begin = vsum_share(dims->count, 1, part, parts->count);
  const int64_t end = vsum_share(dims->count, 1, part + 1, parts->count);
  vsum_cursor cursor;
  vsum_seek(&cursor, vsum_indices_of(dims, (vsum_place){{0}}, begin, end));
  const int64_t stride = dims->dims->strides[VSUM_X];
  uint64_t signs = 0;
  for (int64_t left = end - begin, run = 0; left; left -= run, vsum_advance(&cursor, run)) {
    run = vsum_run_length(&cursor, left);
    const char *indices = vsum_element(layout, cursor.place, VSUM_X);
    for (int64_t i = 0; i < run; ++i)
      signs |= vsum_sign_of_stray(vsum_load_index(indices, i * stride, layout->dtypes[VSUM_X]),
                                  check->targets);
  }
  if (signs >> 63) check->failed = true;
}

static bool is_in_range(const vsum_tensor *index, int64_t targets, const vsum_threads *threads) {
  index_check check = {.targets = targets};
  vsum_whole_layout(index, &check.layout);
  vsum_run_parts(threads, vsum_parts_for(threads, check.layout.reduced.count), check_share_of_index,
                 &check);
  return !check.failed;
}

static void copy_share(vsum_parts *parts, int32_t part) {
  const vsum_layout *layout = parts->work;
  const vsum_dims *dims = &layout->kept;
  const int64_t size = vsum_format_of(layout->dtypes[VSUM_X]).size, *strides = dims->dims->strides;
  const int64_t begin = vsum_share(dims->count, VSUM_SHARE_UNIT, part, parts->count);
  const int64_t end = vsum_share(dims->count, VSUM_SHARE_UNIT, part + 1, parts->count);
  const bool dense = strides[VSUM_X] == 1 && strides[VSUM_OUT] == 1;
  vsum_cursor cursor;
  vsum_seek(&cursor, vsum_indices_of(dims, (vsum_place){{0}}, begin, end));
  for (int64_t left = end - begin, run = 0; left; left -= run, vsum_advance(&cursor, run)) {
    run = vsum_run_length(&cursor, left);
    const char *from = vsum_element(layout, cursor.place, VSUM_X);
    char *to = layout->out + cursor.place.offsets[VSUM_OUT] * size;
    if (dense) memcpy(to, from, (size_t)(run * size));
    for (int64_t i = 0; i < run && !dense; ++i) {
      vsum_copy_element(to + i * strides[VSUM_OUT] * size, from + i * strides[VSUM_X] * size, size);
    }
  }
}

/* A copy has the layout of a reduction that keeps every dimension. */
static void copy_x(const vsum_scatter_job *job, const vsum_threads *threads) {
  enum { MOST = VSUM_MAX_DIMS + 3 }; /* with dim, and a batch and a row, that may be of size 1 */
  int64_t sizes[MOST] = {job->targets}, from[MOST] = {job->strides[VSUM_SCATTER_X]};
  int64_t to[MOST] = {job->strides[VSUM_SCATTER_OUT]}, ndim = 1;
  for (int d = -job->batch.ndim; d < job->row.ndim; ++d, ++ndim) {
    const vsum_scatter_dim *dim = d < 0 ? &job->batch.dims[-1 - d] : &job->row.dims[d];
    sizes[ndim] = dim->size;
    from[ndim] = dim->strides[VSUM_SCATTER_X];
    to[ndim] = dim->strides[VSUM_SCATTER_OUT];
  }
  const vsum_tensor x = {job->x, job->dtype, 0, ndim, sizes, from};
  const vsum_reduction copy = {.inputs = &x,
                               .count = 1,
                               .kept = (UINT64_C(1) << ndim) - 1,
                               .out = job->out,
                               .out_dtype = job->dtype,
                               .out_strides = to};
  vsum_layout layout;
  vsum_make_layout(&copy, VSUM_TERM_VALUE, 0, &layout);
  vsum_run_parts(threads, vsum_parts_for(threads, layout.kept.count), copy_share, &layout);
}

static vsum_dim dim_of(int64_t size, const int64_t strides[VSUM_SCATTER_ARRAYS]) {
  return (vsum_dim){size,
                    {[VSUM_SOURCE] = strides[VSUM_SCATTER_SOURCE],
                     [VSUM_INDEX] = strides[VSUM_SCATTER_INDEX],
                     [VSUM_OUT] = strides[VSUM_SCATTER_OUT]}};
}

/* Appends the dimensions from `first` on. */
static void append(vsum_dims *to, const vsum_scatter_dims *from, int first) {
  for (int d = first; d < from->ndim && from->count > 1; ++d) {
    if (to->count == 1) to->ndim = 0;
    to->dims[to->ndim++] = dim_of(from->dims[d].size, from->dims[d].strides);
    to->count *= from->dims[d].size;
  }
}

/* The lanes are the dimension in which sources lie closest together. A task takes enough of them to
 * be worth starting, and to use whole cache lines unless that would leave threads idle. */
static void choose_lanes(vsum_scatter_plan *plan, int32_t threads) {
  const vsum_scatter_job *job = plan->job;
  const vsum_scatter_dim *batch = job->batch.dims, *row = job->row.dims;
  const bool of_row =
      row->size > 1 && (batch->size == 1 || llabs(row->strides[VSUM_SCATTER_SOURCE]) <
                                                llabs(batch->strides[VSUM_SCATTER_SOURCE]));
  const vsum_scatter_dim *lanes = of_row ? row : batch;
  plan->lanes = dim_of(lanes->size, lanes->strides);
  append(&plan->outer, &job->row, of_row);
  append(&plan->outer, &job->batch, !of_row);
  const int64_t wanted =
      vsum_lies_across(plan) ? vsum_min(VSUM_BUNDLE, plan->outer.count * lanes->size / threads) : 1;
  const int64_t per_lane = vsum_min(job->targets, job->sources) + job->sources;
  for (int64_t taken = 1;
       taken < lanes->size && (taken < wanted || taken * per_lane < VSUM_CALL_COST); taken *= 2) {
    ++plan->lane_bits;
  }
}

/* The most scratch that a call takes: the bytes of its inputs and result, and a little for padding.
 * It is a double because an expanded source may have more bytes than an integer holds. */
static double budget_of(const vsum_scatter_plan *plan) {
  enum { PADDING = 128 };
  const vsum_scatter_job *job = plan->job;
  const double sources = (double)job->sources, row = (double)job->row.count * (double)plan->size;
  const double index = sources * vsum_format_of(job->index_dtype).size;
  return (double)job->batch.count * ((2 * (double)job->targets + sources) * row + index) + PADDING;
}

/* The budget has 4 bytes or more for each element of x, and a slot takes 8. So groups of rows fit
 * in one round, as hashed groups do, and groups of elements need at most 4. */
static void choose_slots(vsum_scatter_plan *plan) {
  const vsum_scatter_job *job = plan->job;
  plan->hashes = job->targets > VSUM_HASHED_TARGETS * job->sources;
  const int64_t all = (plan->hashes ? 2 * job->sources : job->targets) << plan->lane_bits;
  plan->slots = all;
  plan->rounds = 1;
  plan->pairs = 0;
  while (!plan->hashes && !plan->by_rows && (double)vsum_groups_size(plan) > budget_of(plan)) {
    plan->slots = (all - 1) / ++plan->rounds + 1;
  }
}

static void choose_pairs(vsum_scatter_plan *plan) {
  const vsum_scatter_job *job = plan->job;
  const int most = job->targets > VSUM_CACHED_PAIRS ? VSUM_PAIRED_TARGETS : VSUM_PAIRED_TARGETS / 2;
  plan->has_few_terms = job->targets > most * job->sources;
  if (plan->by_rows || job->dtype == VSUM_F64) return;
  if (plan->has_few_terms && job->targets > VSUM_CACHED_PAIRS) return;
  const int64_t lanes = vsum_min(plan->lanes.size, 1 << plan->lane_bits);
  plan->pairs = VSUM_WIDEST +
                (plan->has_few_terms ? job->targets + job->sources * lanes : job->targets * lanes);
  if ((double)vsum_groups_size(plan) > budget_of(plan)) plan->pairs = 0;
}

static void make_plan(const vsum_scatter_job *job, int32_t threads, vsum_scatter_plan *plan) {
  plan->job = job;
  plan->loops = vsum_current_loops();
  plan->size = vsum_format_of(job->dtype).size;
  /* Rows are read whole if their elements lie closer together than they do. */
  const int64_t apart = llabs(job->row.dims->strides[VSUM_SCATTER_SOURCE]);
  plan->by_rows =
      job->row.count > 1 && (apart <= 1 || apart < llabs(job->strides[VSUM_SCATTER_SOURCE]));
  plan->along = dim_of(job->sources, job->strides);
  plan->lanes = plan->outer.dims[0] = plan->row.dims[0] = (vsum_dim){1, {0}};
  plan->lane_bits = 0;
  plan->outer.count = plan->row.count = plan->outer.ndim = plan->row.ndim = 1;
  if (plan->by_rows) {
    append(&plan->row, &job->row, 0);
    append(&plan->outer, &job->batch, 0);
  } else {
    choose_lanes(plan, threads);
  }
  choose_slots(plan);
  choose_pairs(plan);
}

typedef struct tasks {
  const vsum_scatter_plan *plan;
  const vsum_threads *threads; /* that share each task; may be null */
  int64_t per_run, count;      /* for each index of the outer dimensions, and in all */
  char *memory;                /* for each part's groups */
} tasks;

static void do_share_of_tasks(vsum_parts *parts, int32_t part) {
  const tasks *all = parts->work;
  const vsum_scatter_plan *plan = all->plan;
  vsum_groups groups = vsum_groups_in(plan, all->memory + (size_t)part * vsum_groups_size(plan));
  const int64_t end = vsum_share(all->count, 1, part + 1, parts->count);
  for (int64_t task = vsum_share(all->count, 1, part, parts->count); task < end; ++task) {
    vsum_cursor cursor;
    vsum_seek(&cursor, vsum_indices_of(&plan->outer, (vsum_place){{0}}, task / all->per_run, 0));
    const int64_t first = task % all->per_run << plan->lane_bits;
    groups.place = vsum_step(cursor.place, &plan->lanes, first);
    groups.lanes = vsum_min(plan->lanes.size - first, 1 << plan->lane_bits);
    if (plan->pairs && vsum_add_in_pairs(&groups, all->threads)) continue;
    for (int64_t round = 0; round < plan->rounds; ++round) {
      groups.first_key = round * plan->slots;
      vsum_sort_into_groups(&groups, all->threads);
      if (plan->by_rows) {
        vsum_add_groups_of_rows(&groups, all->threads);
      } else {
        vsum_add_groups_of_elements(&groups, all->threads);
      }
    }
  }
}

vsum_status vsum_scatter_on_cpu(const vsum_scatter *scatter, const vsum_scatter_job *job,
                                const vsum_memory *memory, const vsum_threads *threads) {
  if (!job->targets) return VSUM_OK;
  if (!job->sources) {
    if (!job->in_place) copy_x(job, threads);
    return VSUM_OK;
  }
  if (!is_in_range(&scatter->index, job->targets, threads)) return VSUM_ERROR_INDEX;
  const int32_t worth = vsum_parts_for(threads, job->batch.count * job->sources * job->row.count);
  vsum_scatter_plan plan;
  make_plan(job, worth, &plan);
  tasks all = {.plan = &plan, .per_run = ((plan.lanes.size - 1) >> plan.lane_bits) + 1};
  all.count = plan.outer.count * all.per_run;
  /* Each thread takes whole tasks, unless there is one, or fewer tasks of rows than threads. */
  if (all.count == 1 || (plan.by_rows && all.count < worth)) all.threads = threads;
  const size_t each = vsum_groups_size(&plan);
  int32_t parts = all.threads ? 1 : (int32_t)vsum_min(worth, all.count);
  while (parts > 1 && parts * (double)each > budget_of(&plan)) --parts;
  all.memory = vsum_dense_scratch(memory, (size_t)parts * each);
  if (!all.memory) return VSUM_ERROR_MEMORY;
  if (!job->in_place) copy_x(job, threads);
  vsum_run_parts(threads, parts, do_share_of_tasks, &all);
  return VSUM_OK;
}
