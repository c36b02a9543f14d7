/* Makes a job's walks to its sources and its outputs. */
#include <stdlib.h>

#include "cuda/plan/scatter/scatter.h"

/* The dimensions that number the keys and the source's rows. The first is the scatter's own. */
typedef struct key_dims {
  int count;
  struct {
    const int64_t *strides;
    int64_t size, key_stride;
  } dims[2 * VSUM_MAX_DIMS + 1];
} key_dims;

static void add_key_dim(key_dims *keys, int64_t size, const int64_t *strides) {
  keys->dims[keys->count].strides = strides;
  keys->dims[keys->count].size = size;
  keys->dims[keys->count++].key_stride = 0;
}

static void add_key_dims(key_dims *keys, const vsum_scatter_dims *dims) {
  for (int d = 0; d < dims->ndim; ++d) add_key_dim(keys, dims->dims[d].size, dims->dims[d].strides);
}

static void add_sorted(vsum_dims *dims, vsum_dim dim, int by) {
  if (dim.size > 1) vsum_insert_sorted(dims, dim, by);
  if (!dim.size) dims->count = 0;
}

static bool has_aligned_rows(const vsum_scatter_job *job, int per_vector) {
  const int arrays[] = {VSUM_SCATTER_X, VSUM_SCATTER_OUT, VSUM_SCATTER_SOURCE};
  const vsum_scatter_dim *inner = &job->row.dims[0];
  int64_t multiples = inner->size; /* each number that is ORed in must be one of per_vector */
  for (int i = 0; i < 3; ++i) {
    const int a = arrays[i];
    if (inner->strides[a] != 1) return false;
    multiples |= job->strides[a];
    for (int d = 1; d < job->row.ndim; ++d) multiples |= job->row.dims[d].strides[a];
    for (int d = 0; d < job->batch.ndim; ++d) multiples |= job->batch.dims[d].strides[a];
  }
  return multiples % per_vector == 0 &&
         ((uintptr_t)job->x | (uintptr_t)job->out | (uintptr_t)job->source) % kVectorBytes == 0;
}

/* Numbers the keys in the order of their addresses in `out`. */
static void map_keys(key_dims *keys, vsum_outputs *outputs) {
  enum { kWhich = kInSource }; /* this walk has no source, so that place holds each one's number */
  vsum_dims sorted;
  sorted.count = 1;
  sorted.ndim = 0;
  for (int d = 0; d < keys->count; ++d) {
    const int64_t *strides = keys->dims[d].strides;
    const vsum_dim dim = {keys->dims[d].size,
                          {[kInX] = strides[VSUM_SCATTER_X] / outputs->unit,
                           [kInOut] = strides[VSUM_SCATTER_OUT] / outputs->unit,
                           [kWhich] = d}};
    add_sorted(&sorted, dim, kInOut);
  }
  int64_t stride = 1;
  for (int d = 0; d < sorted.ndim; stride *= sorted.dims[d++].size)
    keys->dims[sorted.dims[d].strides[kWhich]].key_stride = stride;
  outputs->keys = vsum_make_walk(&sorted, &outputs->axes);
}

static void map_columns(const vsum_scatter_dims *row, int size, vsum_outputs *outputs) {
  assert(row->ndim >= 1);
  const int64_t run = row->dims[0].size, vectors = divide_up(run, kVectorBytes / size);
  outputs->run = (uint64_t)run;
  outputs->run_vectors = (uint64_t)vectors;
  outputs->per_vector = (int)divide_up(run, vectors);
  vsum_dims columns;
  columns.count = row->count / run * vectors;
  columns.ndim = row->ndim;
  for (int d = 0; d < row->ndim; ++d) {
    const int64_t *strides = row->dims[d].strides;
    const int unit = d ? outputs->unit : 1; /* the first has fewer steps, not shorter ones */
    columns.dims[d] = (vsum_dim){d ? row->dims[d].size : vectors,
                                 {[kInX] = strides[VSUM_SCATTER_X] / unit,
                                  [kInOut] = strides[VSUM_SCATTER_OUT] / unit,
                                  [kInSource] = strides[VSUM_SCATTER_SOURCE] / unit}};
  }
  for (int a = 0; a < VSUM_ARRAYS; ++a)
    outputs->step.of[a] = (outputs->unit != 1 ? 1 : columns.dims[0].strides[a] * vectors) * size;
  outputs->columns = vsum_make_walk(&columns, &outputs->axes);
}

static void map_sources(const vsum_scatter_job *job, const key_dims *keys, int unit,
                        vsum_sources *sources) {
  vsum_dims rows;
  rows.count = 1;
  rows.ndim = 0;
  sources->first_offset = sources->last_offset = 0;
  for (int d = 0; d < keys->count; ++d) {
    const int64_t *strides = keys->dims[d].strides;
    const int64_t size = d ? keys->dims[d].size : job->sources,
                  stride = strides[VSUM_SCATTER_SOURCE] / unit;
    const vsum_dim dim = {size,
                          {[kOfIndex] = strides[VSUM_SCATTER_INDEX],
                           [kOfRow] = stride,
                           [kOfKey] = d ? keys->dims[d].key_stride : 0}};
    add_sorted(&rows, dim, kOfRow);
    sources->first_offset += most_of(-stride * (size - 1), 0);
    sources->last_offset += llabs(stride * (size - 1));
  }
  sources->index = job->index;
  sources->data = job->source - sources->first_offset * unit * size_of(job->dtype);
  sources->index_size = size_of(job->index_dtype);
  sources->targets = (uint64_t)job->targets;
  /* An index is loaded without its sign, so a negative int32 is 2^31 or more. */
  sources->least_stray =
      (uint64_t)(sources->index_size == 4 ? least_of(job->targets, INT64_C(1) << 31)
                                          : job->targets);
  sources->strays = job->strays;
  sources->target_stride = (uint64_t)keys->dims[0].key_stride;
  sources->axes.count = 0;
  sources->walk = vsum_make_walk(&rows, &sources->axes);
}

void vsum_describe_outputs(const vsum_setting *setting, const vsum_scatter_job *job,
                           vsum_outputs *outputs) {
  outputs->x = job->x;
  outputs->out = job->out;
  outputs->copies = !job->in_place;
  outputs->redone = setting->redone;
  outputs->axes.count = 0;
}

void vsum_make_maps(const vsum_setting *setting, const vsum_scatter_job *job, bool scalars,
                    vsum_scatter_arguments *arguments) {
  static const vsum_scatter_dims one_element = {.count = 1, .ndim = 1, .dims = {{.size = 1}}};
  const int size = size_of(job->dtype), per_vector = kVectorBytes / size;
  vsum_outputs *outputs = &arguments->outputs;
  vsum_describe_outputs(setting, job, outputs);
  outputs->unit = !scalars && has_aligned_rows(job, per_vector) ? per_vector : 1;
  key_dims keys;
  keys.count = 0;
  add_key_dim(&keys, job->targets, job->strides);
  add_key_dims(&keys, &job->batch);
  if (scalars) add_key_dims(&keys, &job->row);
  map_keys(&keys, outputs);
  map_columns(scalars ? &one_element : &job->row, size, outputs);
  map_sources(job, &keys, outputs->unit, &arguments->sources);
}

bool vsum_takes_keys_first(const vsum_outputs *outputs) {
  const int64_t *across = outputs->columns.strides.of;
  return llabs(across[kInSource]) > 1 &&
         llabs(across[kInOut]) > llabs(outputs->keys.strides.of[kInOut]);
}

vsum_walk vsum_walk_of_threads(int64_t units, int columns_each, vsum_outputs *outputs) {
  const int64_t columns = divide_up((int64_t)outputs->columns.slots, columns_each);
  const bool keys_first = vsum_takes_keys_first(outputs);
  vsum_dims threads;
  threads.count = units * columns;
  threads.ndim = 2;
  threads.dims[keys_first] = (vsum_dim){columns, {[kOwnColumn] = columns_each}};
  threads.dims[!keys_first] = (vsum_dim){units, {[kOwnUnit] = 1}};
  return vsum_make_walk(&threads, &outputs->axes);
}
