/* Plans a product. One launch adds up tiles of outputs, and redoes its own doubts. If the tiles
 * would leave the card idle, their terms are split, and two more launches join and redo. Where
 * tiles would be nearly empty, a warp takes each output as a dot. */
#include "cuda/plan/product.h"

#include "cuda/plan/planner.h"

static const vsum_family
    tiles_family = {"tiles", "product/tiles.cuh",
                    "product::tiles_kernel<TypeOf<%d>, TypeOf<%d>, product::Shape<%d, %d, %d>>"},
    dots_family = {"dots", "product/dots.cuh", "product::dots_kernel<TypeOf<%d>, TypeOf<%d>>"},
    join_family = {"join", "product/join.cuh", "product::join_kernel<TypeOf<%d>, %d>"},
    redo_family = {"redo", "product/redo.cuh", "product::redo_kernel<TypeOf<%d>, TypeOf<%d>>"};

/* None of these can change a result. The times are an H100's. */
enum {
  kTermNs = 22,         /* for one term of one tile, on a busy SM */
  kTermsPerEnding = 64, /* that take as long as a tile's start and end */
  kRedoTermNs = 4,      /* by which a tile's doubts outlast the other tiles */
  kSplitNs = 8000,
  kDotTermsPerNs = 950,
  kDotTermsPerEnding = 400,
  kDotTermNs = 2, /* for one warp alone */
  kSplitSumsPerNs = 80,
  kLeastSplitTerms = 64,
  kMostSplitTerms = 1 << 30,
  kMostSplitSums = 1 << 23,
  kLeastSplitsOfTeam = 16,
  kJoinTeam = 8,
  kRedoBlocksPerSm = 3
};

typedef struct choice {
  vsum_product_tiles tiles;
  int warps_down;
  int64_t blocks; /* for each split */
  double ns;
} choice;

static int64_t count_tiles(const vsum_product_job *job, int warps_down, int side) {
  const int warps = side ? kTileWarps / warps_down : warps_down;
  return divide_up(job->lines[side].size, warps * kWarpLines);
}

/* Square tiles load least, so oblong ones must be a tenth fewer. */
static int warps_down_for(const vsum_product_job *job) {
  int64_t tiles[kTileWarps + 1];
  for (int down = 1; down <= kTileWarps; down *= 2)
    tiles[down] = count_tiles(job, down, 0) * count_tiles(job, down, 1);
  const int oblong = tiles[1] < tiles[kTileWarps] ? 1 : kTileWarps;
  return tiles[oblong] * 10 < tiles[2] * 9 ? oblong : 2;
}

static choice consider(const vsum_setting *setting, const vsum_product_job *job, int64_t splits) {
  /* Fewer tiles than fit on an SM cannot keep it busy. */
  static const double time_of_last[kTilesPerSm] = {0, 1.7, 2.4};
  choice it = {.warps_down = warps_down_for(job), .blocks = job->batch.size};
  for (int side = 0; side < 2; ++side) {
    const int64_t count = count_tiles(job, it.warps_down, side);
    it.tiles.counts[side] = (uint32_t)count;
    it.blocks *= count;
  }
  it.tiles.fastest = job->lines[1].size < job->lines[0].size;
  const int64_t terms = most_of(job->terms.size, 1);
  it.tiles.split_terms = divide_up(terms, splits * kStepTerms) * kStepTerms;
  it.tiles.splits = (int)divide_up(terms, it.tiles.split_terms);
  const int64_t each_sm = divide_up(it.blocks * it.tiles.splits, setting->card.sms),
                last = each_sm % kTilesPerSm;
  it.ns = ((double)(each_sm - last) + time_of_last[last]) *
          (double)(it.tiles.split_terms + kTermsPerEnding) * kTermNs;
  it.ns += it.tiles.splits == 1
               ? (double)terms * kRedoTermNs
               : kSplitNs + (double)(it.tiles.splits * job->outputs) / kSplitSumsPerNs;
  return it;
}

static choice choose(const vsum_setting *setting, const vsum_product_job *job) {
  const int sms = setting->card.sms;
  const int64_t most_splits =
      clamp(least_of(job->terms.size / kLeastSplitTerms, kMostSplitSums / job->outputs), 1,
            kTilesPerSm * sms);
  if (setting->forced_blocks)
    return consider(setting, job, least_of(setting->forced_blocks, most_splits));
  choice best = consider(setting, job, 1);
  /* Each count of splits is the greatest that gives an SM so many tiles. */
  for (int64_t each_sm = 1, splits = 1; splits < most_splits && each_sm < 16; ++each_sm) {
    splits = clamp(each_sm * sms / best.blocks, splits + 1, most_splits);
    const choice each = consider(setting, job, splits);
    if (each.ns < best.ns) best = each;
  }
  return best;
}

enum { kOut = 2 }; /* an array, after the two factors */

static int64_t stride_in(const vsum_position *strides, int array) {
  return array == kOut ? strides->out : strides->factors[array];
}

/* Whether every four elements of an array are adjacent along this nest, and aligned. */
static bool has_vectors(const vsum_product_job *job, int array, const vsum_nest *along) {
  const vsum_nest *nests[] = {&job->terms, &job->lines[0], &job->lines[1], &job->batch};
  int64_t run = 1, steps = 0;
  for (int i = 0; i < 4; ++i) {
    const vsum_nest *nest = nests[i];
    int a = 0;
    for (; nest == along && a < nest->count && stride_in(&nest->strides[a], array) == run; ++a)
      run *= nest->sizes[a];
    for (; a < nest->count; ++a) steps |= stride_in(&nest->strides[a], array);
  }
  const char *data = array == kOut ? job->out : job->factors[array];
  const int size = size_of(array == kOut ? job->out_dtype : job->dtype);
  return (run | steps) % kQuad == 0 && (uintptr_t)data % (uintptr_t)(kQuad * size) == 0;
}

static int reads_of(const vsum_product_job *job, int side) {
  if (has_vectors(job, side, &job->terms)) return kVectorsOfTerms;
  return has_vectors(job, side, &job->lines[side]) ? kVectorsOfLines : kByElements;
}

static void add_dots(vsum_plan *plan) {
  vsum_product_job *job = &plan->product.job;
  const int64_t blocks = least_of(divide_up(job->outputs, kWarps), INT32_MAX);
  vsum_add_launch(plan, &(vsum_launch){.kernel = {&dots_family, {job->dtype, job->out_dtype}},
                                       .blocks = blocks,
                                       .arguments = {job},
                                       .adds_in = job->dtype == VSUM_F64 ? "bounds" : "interval",
                                       .team = kWarp});
}

static void add_join(const vsum_setting *setting, vsum_plan *plan) {
  const vsum_product_job *job = &plan->product.job;
  vsum_product_splits *splits = &plan->product.splits;
  const int count = plan->product.tiles.splits, team = count < kLeastSplitsOfTeam ? 1 : kJoinTeam;
  const int64_t redo_blocks = setting->card.sms * kRedoBlocksPerSm;
  vsum_reserve(plan, (void *)&splits->sums, count * job->outputs * (int64_t)sizeof *splits->sums);
  vsum_reserve(plan, (void *)&splits->doubt_count, sizeof *splits->doubt_count);
  vsum_reserve(plan, (void *)&splits->doubts, job->outputs * (int64_t)sizeof *splits->doubts);
  vsum_reserve(plan, (void *)&splits->arrivals, job->outputs * (int64_t)sizeof *splits->arrivals);
  vsum_reserve(plan, (void *)&splits->pieces,
               redo_blocks * kWarps * (int64_t)sizeof *splits->pieces);
  vsum_add_launch(plan, &(vsum_launch){.kernel = {&join_family, {job->out_dtype, team}},
                                       .blocks = divide_up(job->outputs * team, kThreads),
                                       .early = true,
                                       .arguments = {&plan->product},
                                       .adds_in = "interval",
                                       .team = team});
  vsum_add_launch(plan, &(vsum_launch){.kernel = {&redo_family, {job->dtype, job->out_dtype}},
                                       .blocks = redo_blocks,
                                       .early = true,
                                       .arguments = {&plan->product},
                                       .adds_in = "bounds",
                                       .team = kWarp});
}

static void add_tiles(const vsum_setting *setting, choice best, vsum_plan *plan) {
  const vsum_product_job *job = &plan->product.job;
  const bool is_split = best.tiles.splits > 1;
  best.tiles.stores_vectors = has_vectors(job, kOut, &job->lines[0]);
  for (int a = 0; a < job->lines[1].count; ++a)
    best.tiles.has_column_biases |= job->lines[1].strides[a].bias != 0;
  plan->product.tiles = best.tiles;
  vsum_add_launch(plan,
                  &(vsum_launch){.kernel = {&tiles_family,
                                            {job->dtype, is_split ? VSUM_F64 : job->out_dtype,
                                             best.warps_down, reads_of(job, 0), reads_of(job, 1)}},
                                 .blocks = best.blocks,
                                 .slices = best.tiles.splits,
                                 .threads = kTileThreads,
                                 .arguments = {&plan->product},
                                 .adds_in = "fp64"});
  if (is_split) add_join(setting, plan);
}

/* Dots are for fp64, for tiles too many to count, and for few rows whose terms are adjacent. */
static bool takes_dots(const vsum_setting *setting, const vsum_product_job *job, choice best) {
  if (job->dtype == VSUM_F64 || best.blocks > INT32_MAX || best.tiles.split_terms > kMostSplitTerms)
    return true;
  const int64_t *steps = job->terms.strides[0].factors;
  if (setting->forced_blocks || job->terms.count > 1 || steps[0] != 1 || steps[1] != 1)
    return false;
  const double terms = (double)job->terms.size;
  return (double)job->outputs * (terms + kDotTermsPerEnding) / kDotTermsPerNs < best.ns &&
         terms * kDotTermNs < best.ns;
}

vsum_status vsum_plan_product(const vsum_setting *setting, const vsum_product_job *job,
                              vsum_taker taker) {
  vsum_plan plan;
  vsum_start_plan(&plan, "product", VSUM_TERM_PRODUCT);
  if (!job->outputs) return taker.take(taker.owner, &plan);
  plan.product = (vsum_product_arguments){.job = *job, .redone = setting->redone};
  const choice best = choose(setting, job);
  if (takes_dots(setting, job, best)) {
    add_dots(&plan);
  } else {
    add_tiles(setting, best, &plan);
  }
  return taker.take(taker.owner, &plan);
}
