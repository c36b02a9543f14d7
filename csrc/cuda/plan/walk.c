#include "cuda/plan/walk.h"

#include <string.h>

#include "core/state.h"
#include "cuda/plan/planner.h"

/* The offsets wrap, as the kernels' sums of them do. */
static int64_t times(int64_t stride, int64_t count) {
  return (int64_t)((uint64_t)stride * (uint64_t)count);
}

void vsum_copy_dims(const vsum_dims *from, vsum_dims *to) {
  memcpy(to, from, offsetof(vsum_dims, dims) + (size_t)from->ndim * sizeof(vsum_dim));
}

vsum_walk vsum_make_walk(const vsum_dims *dims, vsum_axes *axes) {
  vsum_walk walk = {.slots = (uint64_t)dims->count, .first_axis = axes->count};
  const vsum_dim *before = NULL;
  for (const vsum_dim *dim = dims->dims; dim != dims->dims + dims->ndim; ++dim) {
    if (dim->size <= 1) continue;
    vsum_offsets *weights = &walk.strides;
    if (before) {
      /* These reciprocals give exact quotients below 2^63 and 2^31. */
      vsum_axis *axis = &axes->axes[axes->count++];
      axis->shift = bits_for(before->size) - 1;
      axis->reciprocal =
          (uint64_t)((((vsum_u128)1 << (64 + axis->shift)) - 1) / (uint64_t)before->size + 1);
      axis->reciprocal32 = (uint32_t)((axis->reciprocal - 1) >> 32) + 1;
      weights = &axis->weights;
    }
    for (int a = 0; a < VSUM_ARRAYS; ++a) {
      const int64_t whole = before ? times(before->strides[a], before->size) : 0;
      weights->of[a] = (int64_t)((uint64_t)dim->strides[a] - (uint64_t)whole);
    }
    before = dim;
  }
  walk.end_axis = axes->count;
  return walk;
}

vsum_fold vsum_best_fold(const vsum_dims *dims, int parts) {
  vsum_fold best = {0, parts, 1, 1, -1};
  int64_t inner = 1; /* the elements for each index of the dimension */
  for (int d = 0; d < dims->ndim && dims->count && best.fill < kWellFilled; ++d) {
    const int64_t size = dims->dims[d].size;
    vsum_fold fold = {d, parts, 0, divide_up(size, parts * divide_up(kThreads, inner)), 0};
    fold.width = divide_up(size, parts * fold.chunks);
    if (d == 0 && fold.chunks > 1) fold.width = divide_up(fold.width, kWarp) * kWarp;
    fold.fill = size * 256 / (fold.width * parts * fold.chunks);
    if (inner * fold.width < 8) fold.fill /= 2; /* narrow parts scatter a warp's loads */
    if (fold.fill > best.fill) best = fold;
    inner *= size;
  }
  return best;
}

vsum_walk vsum_make_folded_walk(const vsum_dims *dims, vsum_fold fold, vsum_axes *axes) {
  if (!dims->count) return vsum_make_walk(dims, axes);
  vsum_dims folded;
  vsum_copy_dims(dims, &folded);
  vsum_dim *const dim = &folded.dims[fold.dim];
  const int64_t size = dim->size;
  dim->size = fold.width;
  dim->strides[kInFold] = 1;
  vsum_offsets step;
  vsum_dim chunks = {.size = fold.chunks};
  for (int a = 0; a < VSUM_ARRAYS; ++a) {
    step.of[a] = times(dim->strides[a], fold.width);
    chunks.strides[a] = times(step.of[a], fold.parts);
  }
  if (fold.chunks > 1) { /* there is room, unless all 40 sizes are 2, and those make one chunk */
    for (int d = folded.ndim++; d > fold.dim + 1; --d) folded.dims[d] = folded.dims[d - 1];
    dim[1] = chunks;
  }
  folded.count = folded.count / size * fold.width * fold.chunks;
  vsum_walk walk = vsum_make_walk(&folded, axes);
  walk.step = step;
  walk.per_width = (uint32_t)divide_up(INT64_C(1) << 31, fold.width);
  walk.folded_size = size;
  walk.chunk_size = (int)(fold.width * fold.parts);
  return walk;
}
