#include "core/scatter.h"

static uint64_t rank_of(const vsum_scatter_dim *dim, int array) {
  return vsum_rank_of(dim->strides[array]);
}

static bool comes_before(const vsum_scatter_dim *a, const vsum_scatter_dim *b) {
  const bool tied = rank_of(a, VSUM_SCATTER_SOURCE) == rank_of(b, VSUM_SCATTER_SOURCE);
  const int array = tied ? VSUM_SCATTER_OUT : VSUM_SCATTER_SOURCE;
  return rank_of(a, array) < rank_of(b, array);
}

static void insert_sorted(vsum_scatter_dims *dims, vsum_scatter_dim dim) {
  int i = dims->ndim++;
  for (; i > 0 && comes_before(&dim, &dims->dims[i - 1]); --i) dims->dims[i] = dims->dims[i - 1];
  dims->dims[i] = dim;
  dims->count *= dim.size;
}

static bool carries_on(const vsum_scatter_dim *dim, const vsum_scatter_dim *from) {
  for (int a = 0; a < VSUM_SCATTER_ARRAYS; ++a) {
    if ((uint64_t)dim->strides[a] != (uint64_t)from->strides[a] * (uint64_t)from->size)
      return false;
  }
  return true;
}

/* Joins each dimension to the one before it where it just carries on from there. */
static void coalesce(vsum_scatter_dims *dims) {
  if (!dims->ndim) dims->dims[0] = (vsum_scatter_dim){1, {0}};
  int left = 1;
  for (int i = 1; i < dims->ndim; ++i) {
    if (carries_on(&dims->dims[i], &dims->dims[left - 1])) {
      dims->dims[left - 1].size *= dims->dims[i].size;
    } else {
      dims->dims[left++] = dims->dims[i];
    }
  }
  dims->ndim = left;
}

void vsum_make_scatter_job(const vsum_scatter *scatter, vsum_scatter_job *job) {
  const vsum_tensor *x = &scatter->x;
  job->dtype = x->dtype;
  job->index_dtype = scatter->index.dtype;
  job->x = x->data;
  job->index = scatter->index.data;
  job->source = scatter->source.data;
  job->out = scatter->out;
  job->strays = (vsum_strays){0};
  job->in_place = job->out == job->x;
  job->targets = x->sizes[scatter->dim];
  for (int64_t d = 0; d < x->ndim; ++d) {
    if (!x->sizes[d]) job->targets = 0;
  }
  if (!job->targets) return;
  job->sources = scatter->source.sizes[scatter->dim];
  job->batch.count = job->row.count = 1;
  job->batch.ndim = job->row.ndim = 0;

  const int64_t *const strides[] = {x->strides, scatter->out_strides, scatter->index.strides,
                                    scatter->source.strides};
  int64_t passed[] = {1, 1, 1, 1}; /* each array's elements in the dimensions so far */
  /* From the last dimension back, as contiguous strides grow. */
  for (int64_t d = x->ndim - 1; d >= 0; --d) {
    vsum_scatter_dim dim = {x->sizes[d], {0}};
    for (int a = 0; a < (job->sources ? VSUM_SCATTER_ARRAYS : VSUM_SCATTER_INDEX); ++a) {
      const int64_t size = (a < VSUM_SCATTER_INDEX ? x : &scatter->source)->sizes[d];
      if (size > 1) dim.strides[a] = strides[a] ? strides[a][d] : passed[a];
      passed[a] *= size;
    }
    job->in_place &= dim.strides[VSUM_SCATTER_X] == dim.strides[VSUM_SCATTER_OUT];
    if (d == scatter->dim) {
      for (int a = 0; a < VSUM_SCATTER_ARRAYS; ++a) job->strides[a] = dim.strides[a];
    } else if (dim.size > 1) {
      insert_sorted(dim.strides[VSUM_SCATTER_INDEX] ? &job->batch : &job->row, dim);
    }
  }
  coalesce(&job->batch);
  coalesce(&job->row);
}
