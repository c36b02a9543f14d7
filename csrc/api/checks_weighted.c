/* Checks weighted scatter sums and samplings, and makes their jobs. */
#include "api/checks.h"

enum { MOST_DIMS = 64, MOST_PLACES = 1 << 30 };

static bool is_float(vsum_dtype dtype) {
  return dtype == VSUM_F64 || vsum_is_f32_or_half(dtype);
}

static bool is_index(const vsum_tensor *tensor) {
  return tensor->dtype == VSUM_I64 || tensor->dtype == VSUM_I32;
}

static vsum_status check_operand(const vsum_tensor *tensor, bool has_its_type, int64_t *count) {
  return has_its_type && !tensor->negated ? vsum_check_tensor(tensor, count) : VSUM_ERROR_WEIGHTED;
}

/* For a tensor that has been checked. With no elements, no stride is needed. */
static int64_t stride_at(const vsum_tensor *tensor, int64_t d) {
  int64_t stride = 1;
  for (int64_t each = 0; each < tensor->ndim; ++each) {
    if (!tensor->sizes[each]) return 0;
  }
  for (int64_t later = d + 1; later < tensor->ndim; ++later) stride *= tensor->sizes[later];
  return tensor->sizes[d] == 1 ? 0 : tensor->strides ? tensor->strides[d] : stride;
}

static bool holds_weights(const vsum_tensor *tensor, vsum_dtype of) {
  return tensor->dtype == of || (tensor->dtype == VSUM_F32 && of != VSUM_F64);
}

/* `of` is the type that it weights, or 0 for an index. An absent vector leaves *count as it is. */
static vsum_status check_vector(const vsum_tensor *tensor, vsum_dtype of, vsum_vector *vector,
                                int64_t *count) {
  if (!tensor) return VSUM_OK;
  if (vsum_check_pointer(tensor, _Alignof(vsum_tensor))) return VSUM_ERROR_POINTER;
  const vsum_status status = check_operand(
      tensor, tensor->ndim == 1 && (of ? holds_weights(tensor, of) : is_index(tensor)), count);
  if (!status) *vector = (vsum_vector){tensor->data, stride_at(tensor, 0), tensor->dtype};
  return status;
}

static vsum_status check_arrays(const vsum_weighted *sum, const vsum_tensor *out,
                                int64_t *outputs) {
  int64_t count = 0;
  if (sum->index && vsum_check_pointer(sum->index, _Alignof(vsum_tensor)))
    return VSUM_ERROR_POINTER;
  vsum_status status = check_operand(out, is_float(out->dtype), outputs);
  if (!status && sum->x.data) status = check_operand(&sum->x, true, &count);
  if (!status) status = check_operand(&sum->source, sum->source.dtype == out->dtype, &count);
  if (!status && sum->index) status = check_operand(sum->index, is_index(sum->index), &count);
  if (status) return status;
  bool fit = sum->dim >= 0 && sum->dim < out->ndim && out->ndim <= MOST_DIMS &&
             sum->source.ndim == out->ndim && (!sum->index || sum->index->ndim == out->ndim);
  for (int64_t d = 0; d < out->ndim && fit; ++d)
    fit = d == sum->dim || (sum->source.sizes[d] == out->sizes[d] &&
                            (!sum->index || sum->index->sizes[d] == out->sizes[d]));
  if (!fit) return VSUM_ERROR_WEIGHTED;
  return *outputs > 1 && vsum_overlaps_itself(out) ? VSUM_ERROR_SHAPE : VSUM_OK;
}

static vsum_status check_weighting(const vsum_weighted *sum, vsum_weighting *weighting) {
  const int64_t slices = sum->source.sizes[sum->dim], targets = sum->x.sizes[sum->dim];
  *weighting = (vsum_weighting){.offset_count = targets,
                                .terms = slices,
                                .slices = slices,
                                .has_x = sum->x.data != NULL,
                                .averages = sum->averages != 0,
                                .start = sum->start};
  vsum_status status = check_vector(sum->picks, 0, &weighting->picks, &weighting->terms);
  int64_t weights = weighting->terms;
  if (!status)
    status = check_vector(sum->offsets, 0, &weighting->offsets, &weighting->offset_count);
  if (!status) status = check_vector(sum->weights, sum->x.dtype, &weighting->weights, &weights);
  if (status) return status;
  const bool fit = weights == weighting->terms &&
                   (!sum->index || sum->index->sizes[sum->dim] == weighting->terms) &&
                   (weighting->offset_count == targets || weighting->offset_count == targets + 1);
  return fit ? VSUM_OK : VSUM_ERROR_WEIGHTED;
}

vsum_status vsum_check_weighted(const vsum_weighted *sum, vsum_weighted_job *job) {
  if (vsum_check_pointer(sum, _Alignof(vsum_weighted))) return VSUM_ERROR_POINTER;
  if (sum->size != sizeof *sum || !sum->index == !sum->offsets || sum->start < VSUM_START_ADDED ||
      sum->start > VSUM_START_IGNORED)
    return VSUM_ERROR_WEIGHTED;
  const vsum_tensor out = {sum->out, sum->x.dtype, 0, sum->x.ndim, sum->x.sizes, sum->out_strides};
  const vsum_weighting *weighting = &job->weighting;
  int64_t outputs = 0;
  vsum_status status = check_arrays(sum, &out, &outputs);
  if (!status) status = check_weighting(sum, &job->weighting);
  if (status) return status;
  if (weighting->terms && (!weighting->slices || (sum->index && !out.sizes[sum->dim])))
    return VSUM_ERROR_INDEX;

  int64_t sizes[MOST_DIMS], source_strides[MOST_DIMS], index_strides[MOST_DIMS];
  for (int64_t d = 0; d < out.ndim; ++d) {
    sizes[d] = d == sum->dim ? weighting->terms : out.sizes[d];
    source_strides[d] = stride_at(&sum->source, d);
    index_strides[d] = sum->index ? stride_at(sum->index, d) : 0;
  }
  const vsum_scatter scatter = {
      .dim = sum->dim,
      .x = sum->x.data ? sum->x : out,
      .index = {sum->index ? sum->index->data : NULL, sum->index ? sum->index->dtype : VSUM_I64, 0,
                out.ndim, sizes, index_strides},
      .source = {sum->source.data, out.dtype, 0, out.ndim, sizes, source_strides},
      .out = sum->out,
      .out_strides = sum->out_strides};
  vsum_make_scatter_job(&scatter, &job->scatter);
  job->kind = (vsum_grid_kind){out.dtype, 0, 0};
  if (!outputs) return VSUM_OK;
  job->scatter.strides[VSUM_SCATTER_SOURCE] = source_strides[sum->dim]; /* even for one term */
  job->scatter.in_place &= weighting->has_x;
  if (sum->x.data == sum->out && !job->scatter.in_place) return VSUM_ERROR_WEIGHTED;
  return job->scatter.batch.count > 1 && (sum->picks || weighting->weights.stride)
             ? VSUM_ERROR_WEIGHTED
             : VSUM_OK;
}

static bool is_consistent(const vsum_sampling *sampling) {
  const int64_t *image = sampling->image.sizes, *grid = sampling->grid.sizes,
                *gradient = sampling->gradient.sizes;
  const int64_t axes = sampling->image.ndim - 2;
  bool fit = grid[0] == image[0] && grid[2] == axes && gradient[0] == image[0] &&
             gradient[1] == image[1] && gradient[2] == grid[1];
  for (int64_t a = 0; a < axes; ++a) fit &= image[2 + a] > 0 && image[2 + a] <= MOST_PLACES;
  return fit && sampling->mode >= VSUM_SAMPLE_LINEAR &&
         sampling->mode <= (axes == 2 ? VSUM_SAMPLE_CUBIC : VSUM_SAMPLE_NEAREST) &&
         sampling->outside >= VSUM_OUTSIDE_ZEROS && sampling->outside <= VSUM_OUTSIDE_REFLECTED;
}

static vsum_grid_gradient grid_gradient_of(const vsum_sampling *sampling, int64_t elements) {
  const vsum_tensor *image = &sampling->image, *grid = &sampling->grid;
  vsum_grid_gradient job = {
      .grid = {.data = grid->data,
               .members = grid->sizes[0],
               .samples = grid->sizes[1],
               .pixels = elements ? elements / image->sizes[0] / image->sizes[1] : 0,
               .member_stride = stride_at(grid, 0),
               .sample_stride = stride_at(grid, 1),
               .axis_stride = stride_at(grid, 2),
               .sizes = {1, 1, 1},
               .outside = sampling->outside,
               .align_corners = sampling->align_corners != 0},
      .image = image->data,
      .gradient = sampling->gradient.data,
      .channels = image->sizes[1],
      .image_strides = {stride_at(image, 0), stride_at(image, 1)},
      .out = sampling->grid_gradient};
  for (int a = 0; a < image->ndim - 2; ++a) {
    job.grid.sizes[a] = (int32_t)image->sizes[image->ndim - 1 - a];
    job.image_strides[2 + a] = stride_at(image, image->ndim - 1 - a);
  }
  for (int d = 0; d < 3; ++d) job.gradient_strides[d] = stride_at(&sampling->gradient, d);
  return job;
}

vsum_status vsum_check_sampling(const vsum_sampling *sampling, vsum_weighted_job *job) {
  if (vsum_check_pointer(sampling, _Alignof(vsum_sampling))) return VSUM_ERROR_POINTER;
  if (sampling->size != sizeof *sampling) return VSUM_ERROR_WEIGHTED;
  const vsum_tensor *image = &sampling->image, *grid = &sampling->grid,
                    *gradient = &sampling->gradient;
  const vsum_dtype dtype = image->dtype;
  int64_t elements = 0, count = 0;
  vsum_status status = check_operand(
      image, is_float(dtype) && image->ndim >= 4 && image->ndim <= 2 + VSUM_GRID_AXES, &elements);
  if (!status) status = check_operand(grid, grid->dtype == dtype && grid->ndim == 3, &count);
  if (!status)
    status = check_operand(gradient, gradient->dtype == dtype && gradient->ndim == 3, &count);
  if (status) return status;
  if (!is_consistent(sampling)) return VSUM_ERROR_WEIGHTED;
  if (((uintptr_t)sampling->image_gradient | (uintptr_t)sampling->grid_gradient) %
      (size_t)vsum_format_of(dtype).size)
    return VSUM_ERROR_POINTER;
  job->kind = (vsum_grid_kind){dtype, (int)image->ndim - 2, sampling->mode};
  job->sampling = grid_gradient_of(sampling, elements);
  job->scatter.targets = 0;
  if (!sampling->image_gradient || !elements) return VSUM_OK;

  const vsum_grid *points = &job->sampling.grid;
  const int64_t terms = points->samples << job->kind.axes * vsum_tap_bits(sampling->mode);
  if (terms > VSUM_MAX_ELEMENTS / points->members) return VSUM_ERROR_TOO_LARGE;
  const int64_t sizes[] = {points->members, image->sizes[1], points->pixels},
                by_member[] = {1, 0, 1};
  const vsum_scatter scatter = {.dim = 2,
                                .x = {sampling->image_gradient, dtype, 0, 3, sizes, NULL},
                                .index = {NULL, VSUM_I64, 0, 3, gradient->sizes, by_member},
                                .source = *gradient,
                                .out = sampling->image_gradient};
  vsum_make_scatter_job(&scatter, &job->scatter);
  job->scatter.sources = terms;
  job->scatter.in_place = false;
  job->weighting = (vsum_weighting){.terms = terms, .slices = points->samples};
  return VSUM_OK;
}
