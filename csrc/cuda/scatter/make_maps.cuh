// Makes a job's maps, on the host.
#pragma once

#include <cstdlib>

#include "core/scatter.h"
#include "cuda/scatter/maps.cuh"

namespace vsum::scatter {

// The dimensions of a walk, in order of the magnitude of their strides in one array.
struct SortedDims : vsum_dims {
  explicit SortedDims(int by) : by_(by) {  // NOLINT: `dims` is set as it is used
    count = 1;
    ndim = 0;
  }

  void add(const vsum_dim &dim) {
    count *= dim.size;
    if (dim.size <= 1) return;
    int i = ndim++;
    for (; i > 0 && rank(dim) < rank(dims[i - 1]); --i) dims[i] = dims[i - 1];
    dims[i] = dim;
  }

 private:
  // Less one and unsigned, a zero stride sorts last.
  uint64_t rank(const vsum_dim &dim) const {
    return static_cast<uint64_t>(std::abs(dim.strides[by_])) - 1;
  }
  int by_;
};

inline bool has_aligned_rows(const vsum_scatter_job &job, int per_vector) {
  const vsum_scatter_dim &inner = job.row.dims[0];
  int64_t multiples = inner.size;  // each number that is ORed in must be a multiple of per_vector
  for (const int a : {VSUM_SCATTER_X, VSUM_SCATTER_OUT, VSUM_SCATTER_SOURCE}) {
    if (inner.strides[a] != 1) return false;
    multiples |= job.strides[a];
    for (int d = 1; d < job.row.ndim; ++d) multiples |= job.row.dims[d].strides[a];
    for (int d = 0; d < job.batch.ndim; ++d) multiples |= job.batch.dims[d].strides[a];
  }
  return multiples % per_vector == 0 &&
         (uintptr_t(job.x) | uintptr_t(job.out) | uintptr_t(job.source)) % sizeof(uint4) == 0;
}

// The dimensions that number the keys and the source's rows. The first is the scatter's own.
struct KeyDims {
  static constexpr int kMost = 2 * VSUM_MAX_DIMS + 1;
  int count = 1;
  const int64_t *strides[kMost];
  int64_t sizes[kMost], key_strides[kMost] = {};

  explicit KeyDims(const vsum_scatter_job &job) : strides{job.strides}, sizes{job.targets} {}

  void add(const vsum_scatter_dims &dims) {
    for (int d = 0; d < dims.ndim; ++d, ++count) {
      strides[count] = dims.dims[d].strides;
      sizes[count] = dims.dims[d].size;
    }
  }
};

// Numbers the keys in the order of their addresses in `out`.
inline void map_keys(KeyDims *dims, Outputs *outputs) {
  constexpr int kWhich = 2;  // an array that this walk does not use holds each dimension's number
  SortedDims keys(Outputs::kOut);
  for (int d = 0; d < dims->count; ++d) {
    keys.add({dims->sizes[d],
              {dims->strides[d][VSUM_SCATTER_X] / outputs->unit,
               dims->strides[d][VSUM_SCATTER_OUT] / outputs->unit, d}});
  }
  int64_t stride = 1;
  for (int d = 0; d < keys.ndim; stride *= keys.dims[d++].size)
    dims->key_strides[keys.dims[d].strides[kWhich]] = stride;
  outputs->keys = make_walk(keys, &outputs->axes);
}

inline void map_columns(const vsum_scatter_dims &row, int most_per_vector, Outputs *outputs) {
  const bool aligned = outputs->unit != 1;
  const int64_t run = row.dims[0].size, vectors = divide_up(run, most_per_vector);
  outputs->run = run;
  outputs->run_vectors = vectors;
  outputs->per_vector = static_cast<int>(divide_up(run, vectors));
  vsum_dims columns;
  columns.count = row.count / run * vectors;
  columns.ndim = row.ndim;
  for (int d = 0; d < row.ndim; ++d) {
    const int64_t *strides = row.dims[d].strides;
    const int unit =
        d ? outputs->unit : 1;  // the first dimension has fewer steps, not shorter ones
    columns.dims[d] = {d ? row.dims[d].size : vectors,
                       {strides[VSUM_SCATTER_X] / unit, strides[VSUM_SCATTER_OUT] / unit,
                        strides[VSUM_SCATTER_SOURCE] / unit}};
  }
  for (const int a : {Outputs::kX, Outputs::kOut, Outputs::kSource})
    outputs->step.of[a] =
        (aligned ? 1 : columns.dims[0].strides[a] * vectors) * outputs->test.format.size;
  outputs->columns = make_walk(columns, &outputs->axes);
}

inline void map_sources(const vsum_scatter_job &job, const KeyDims &dims, int unit,
                        Sources *sources) {
  SortedDims rows(Sources::kSource);
  sources->first_offset = sources->last_offset = 0;
  for (int d = 0; d < dims.count; ++d) {
    const int64_t size = d ? dims.sizes[d] : job.sources,
                  stride = dims.strides[d][VSUM_SCATTER_SOURCE] / unit;
    rows.add({size, {dims.strides[d][VSUM_SCATTER_INDEX], stride, d ? dims.key_strides[d] : 0}});
    sources->first_offset += std::max<int64_t>(-stride * (size - 1), 0);
    sources->last_offset += std::abs(stride * (size - 1));
  }
  sources->index = job.index;
  sources->data = job.source - sources->first_offset * unit * vsum_format_of(job.dtype).size;
  sources->index_size = vsum_format_of(job.index_dtype).size;
  // An index is loaded without its sign, so a negative int32 is 2^31 or more.
  sources->least_stray =
      std::min<uint64_t>(job.targets, uint64_t{1} << (8 * sources->index_size - 1));
  sources->targets = job.targets;
  sources->strays = job.strays;
  sources->target_stride = dims.key_strides[0];
  sources->axes.count = 0;
  sources->walk = make_walk(rows, &sources->axes);
}

// Sets what does not depend on the method.
inline void describe(const vsum_scatter_job &job, Outputs *outputs) {
  outputs->x = job.x;
  outputs->out = job.out;
  outputs->dtype = job.dtype;
  outputs->total = vsum_total_for(VSUM_TERM_VALUE, job.dtype == VSUM_F64);
  outputs->test = vsum_test_for({VSUM_ENDING_NONE, job.dtype, 0}, 1);
  outputs->copies = !job.in_place;
  outputs->axes.count = 0;
}

// With `scalars`, the row's dimensions count as the batch's, so that every element has a key.
inline void make_maps(const vsum_scatter_job &job, bool scalars, Sources *sources,
                      Outputs *outputs) {
  static constexpr vsum_scatter_dims kOneElement = {1, 1, {{1, {}}}};
  int per_vector = 1;
  with_type(job.dtype, [&](auto type) { per_vector = decltype(type)::kPerVector; });
  describe(job, outputs);
  outputs->unit = !scalars && has_aligned_rows(job, per_vector) ? per_vector : 1;
  KeyDims dims(job);
  dims.add(job.batch);
  if (scalars) dims.add(job.row);
  map_keys(&dims, outputs);
  map_columns(scalars ? kOneElement : job.row, per_vector, outputs);
  map_sources(job, dims, outputs->unit, sources);
}

}  // namespace vsum::scatter
