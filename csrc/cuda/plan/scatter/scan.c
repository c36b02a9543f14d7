/* Plans the methods of one launch, whose blocks scan the terms for their own targets. */
#include <stdlib.h>
#include <string.h>

#include "cuda/plan/scatter/scatter.h"

static const vsum_family scan_family = {"scan", "scatter/scan.cuh",
                                        "scatter::scan_kernel<TypeOf<%d>, %d>"},
                         lines_family = {"lines", "scatter/lines.cuh",
                                         "scatter::lines_kernel<TypeOf<%d>, %d, %d>"},
                         images_family = {"images", "scatter/images.cuh",
                                          "scatter::images_kernel<%d, %d, %d, %d>"};

/* Every row may name one target, as padding does. Then one block adds this many terms at most. */
enum { kMostTermsInStrip = 1 << 15 };
static_assert(kMostTermsInStrip <= 1 << (32 - kPlaceBits), "a row's number has room in the queue");

/* How the outputs are cut among the blocks. */
typedef struct cut {
  int strip_bits, slice_bits;
  int64_t blocks, cells_in_row; /* the blocks are those of one member of the batch */
} cut;

static cut cut_into(const vsum_scatter_job *job, int strip_bits, int slice_bits) {
  return (cut){strip_bits, slice_bits, (((job->row.count - 1) >> strip_bits) + 1) << slice_bits,
               (((job->targets - 1) >> slice_bits) + 1) << strip_bits};
}

/* In µs, as fitted to an H100. Narrow strips spread a popular target over more blocks, but waste
 * most of each sector that they load. Many slices share the work out, but each reads all the
 * indices. */
static double time_of(const vsum_scatter_job *job, cut by, int64_t wave) {
  const double per_wave = 1, per_turn = 0.15, per_index = 3e-6, per_byte = 0.2e-6,
               per_cell = 0.4e-6;
  const double share_of_one_target = 0.03; /* of the rows, as a guess */
  const int64_t blocks = by.blocks * job->batch.count;
  const double timed_blocks = (double)most_of(blocks, 200); /* fewer scan no faster */
  const double turns = (double)(job->sources << by.strip_bits) / kThreads;
  const double even_turns = turns / (double)least_of(INT64_C(1) << by.slice_bits, job->targets);
  const double cells = (double)(by.cells_in_row * marked_words(job));
  const double bytes = (double)(job->batch.count * job->sources * job->row.count *
                                most_of(32 >> by.strip_bits, size_of(job->dtype)));
  return (double)divide_up(blocks, wave) * (per_wave + per_turn * even_turns) +
         per_turn * share_of_one_target * turns +
         timed_blocks * (per_index * (double)job->sources + per_cell * cells) + per_byte * bytes;
}

/* The fastest cut, or else one with no blocks. */
static cut best_cut(const vsum_scatter_job *job, int64_t wave, double time_to_beat) {
  cut best = {0};
  const int64_t widest = bits_for(least_of(job->row.count, kWarp));
  for (int bits = 0; bits <= widest && job->sources << bits <= kMostTermsInStrip; ++bits) {
    const int64_t strips = cut_into(job, bits, 0).blocks * job->batch.count;
    /* Enough slices for the cells to fit, and about enough to fill the card. */
    const int fitting = bits_for(divide_up(job->targets, kScanCells / marked_words(job) >> bits));
    const int filling = (int)least_of(bits_within(wave / strips), bits_for(job->targets));
    for (int slice_bits = (int)most_of(fitting, filling); slice_bits >= fitting; --slice_bits) {
      if (slice_bits < filling - 2) break;
      const cut next = cut_into(job, bits, slice_bits);
      const double time = time_of(job, next, wave);
      if (time >= time_to_beat) continue;
      time_to_beat = time;
      best = next;
    }
  }
  return best;
}

static void map_scan(const vsum_scatter_job *job, vsum_scan *scan, vsum_outputs *outputs) {
  vsum_dims columns, members;
  columns.count = job->row.count * job->batch.count;
  columns.ndim = job->row.ndim + job->batch.ndim;
  members.count = job->batch.count;
  members.ndim = job->batch.ndim;
  for (int d = 0; d < columns.ndim; ++d) {
    const int b = d - job->row.ndim;
    const vsum_scatter_dim *dim = b < 0 ? &job->row.dims[d] : &job->batch.dims[b];
    columns.dims[d] = (vsum_dim){dim->size,
                                 {[kInX] = dim->strides[VSUM_SCATTER_X],
                                  [kInOut] = dim->strides[VSUM_SCATTER_OUT],
                                  [kInSource] = dim->strides[VSUM_SCATTER_SOURCE]}};
    if (b >= 0) members.dims[b] = (vsum_dim){dim->size, {dim->strides[VSUM_SCATTER_INDEX]}};
  }
  outputs->columns = vsum_make_walk(&columns, &outputs->axes);
  scan->members = vsum_make_walk(&members, &outputs->axes);
}

static void describe_scan(const vsum_setting *setting, const vsum_scatter_job *job,
                          vsum_scatter_arguments *all) {
  all->scan = (vsum_scan){.index = job->index,
                          .source = job->source,
                          .index_size = size_of(job->index_dtype),
                          .rows = (unsigned)job->sources,
                          .targets = (unsigned)job->targets,
                          .width = (unsigned)job->row.count,
                          .strays = job->strays};
  memcpy(all->scan.strides, job->strides, sizeof all->scan.strides);
  vsum_describe_outputs(setting, job, &all->outputs);
}

bool vsum_add_scan(const vsum_setting *setting, const vsum_scatter_job *job, double time_to_beat,
                   vsum_plan *plan) {
  /* The batch and the row have at most 2^20 places together, so that their walks fit the axes. */
  if (!job->sources || job->batch.count > UINT16_MAX ||
      job->batch.count * job->row.count > 1 << 20 || job->targets > 1 << 30) {
    return false;
  }
  const cut best =
      best_cut(job, vsum_wave(setting, kScatterBlocksPerSm, kCellsSharedKib), time_to_beat);
  if (!best.blocks) return false;
  vsum_scan *scan = &plan->scatter.scan;
  describe_scan(setting, job, &plan->scatter);
  scan->slice_bits = best.slice_bits;
  scan->strip_bits = best.strip_bits;
  scan->cells_in_row = (int)best.cells_in_row;
  map_scan(job, scan, &plan->scatter.outputs);
  vsum_add_launch(plan, &(vsum_launch){.kernel = {&scan_family, {job->dtype, kScatterBlocksPerSm}},
                                       .blocks = best.blocks,
                                       .slices = job->batch.count,
                                       .arguments = {scan, &plan->scatter.outputs}});
  return true;
}

/* None of these can change a result. */
enum {
  kMostReadsPerTarget = 12, /* each slice of a line reads all of its terms */
  kLeastSparseSlices = 5,   /* from which a term is loaded only once its index is seen to fit */
  kMostTargetsPerTerm = 32,
  kTermsOfBlock = 4096, /* or more in one line, if there are lines enough to fill the card */
  kMostSamples = 1024,  /* of an image, all of which a pixel in doubt reads */
  kMostChannels = 4     /* each works out the weights again */
};

/* Cuts lines among blocks, and returns how many; or 0 if slices would read too much. */
static int64_t cut_lines(vsum_dtype dtype, int64_t count, int64_t targets, int64_t terms,
                         vsum_lines *lines) {
  const int64_t places = vsum_places_of_lines(dtype), slices = divide_up(targets, places);
  if (slices * least_of(terms, targets) > kMostReadsPerTarget * targets || targets > 1 << 30 ||
      count * slices > INT32_MAX)
    return 0;
  const int64_t each = most_of(least_of(places / targets, kTermsOfBlock / terms), 1);
  *lines = (vsum_lines){.count = (uint32_t)count,
                        .in_block = (uint32_t)each,
                        .terms = divider_for(terms),
                        .slice = divider_for(divide_up(targets, slices)),
                        .slices = divider_for(slices)};
  return divide_up(count, each) * slices;
}

bool vsum_plan_lines(const vsum_setting *setting, const vsum_scatter_job *job, vsum_plan *plan) {
  const vsum_scatter_dim *batch = job->batch.dims;
  if (job->row.count > 1 || job->batch.ndim > 1 || batch->size == 1 ||
      llabs(job->strides[VSUM_SCATTER_OUT]) > llabs(batch->strides[VSUM_SCATTER_OUT]) ||
      job->targets > kMostTargetsPerTerm * job->sources ||
      job->sources > (batch->size < setting->card.sms ? kTermsOfBlock : kMostTermsInStrip))
    return false;
  vsum_scan *scan = &plan->scatter.scan;
  describe_scan(setting, job, &plan->scatter);
  const int64_t blocks =
      cut_lines(job->dtype, batch->size, job->targets, job->sources, &scan->lines);
  if (!blocks) return false;
  vsum_start_scatter(plan, "lines");
  memcpy(scan->lines.strides, batch->strides, sizeof batch->strides);
  vsum_add_launch(
      plan, &(vsum_launch){.kernel = {&lines_family,
                                      {job->dtype, scan->lines.slices.size >= kLeastSparseSlices,
                                       kScatterBlocksPerSm}},
                           .blocks = blocks,
                           .arguments = {scan, &plan->scatter.outputs}});
  return true;
}

bool vsum_plan_images(const vsum_setting *setting, const vsum_weighted_job *job, vsum_plan *plan) {
  const vsum_grid_kind kind = job->kind;
  const vsum_grid *grid = &job->sampling.grid;
  if (!kind.axes || kind.dtype == VSUM_F64 || is_forced(setting) || !grid->samples ||
      grid->samples > kMostSamples || job->sampling.channels > kMostChannels)
    return false;
  vsum_scatter_arguments *all = &plan->scatter;
  all->sampling = job->sampling;
  all->images =
      (vsum_images){.channels = divider_for(job->sampling.channels), .out = job->scatter.out};
  const int64_t blocks = cut_lines(kind.dtype, grid->members * job->sampling.channels, grid->pixels,
                                   grid->samples, &all->images.planes);
  if (!blocks) return false;
  vsum_start_scatter(plan, "images");
  vsum_add_launch(
      plan, &(vsum_launch){
                .kernel = {&images_family, {kind.dtype, kind.axes, kind.mode, kScatterBlocksPerSm}},
                .blocks = blocks,
                .arguments = {&all->sampling, &all->images}});
  return true;
}
