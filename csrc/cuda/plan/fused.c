#include "cuda/plan/fused.h"

#include <stdlib.h>
#include <string.h>

#include "cuda/params/fused.h"
#include "cuda/plan/planner.h"
#include "cuda/plan/walk.h"

static const vsum_family dots_family = {"dots", "fused/dots.cuh", "fused::dots_kernel<TypeOf<%d>>"},
                         differences_family = {"differences", "fused/differences.cuh",
                                               "fused::differences_kernel<TypeOf<%d>>"},
                         norms_family = {"norms", "fused/norms.cuh",
                                         "fused::norms_kernel<TypeOf<%d>, %d, %d>"},
                         loss_parts_family = {"parts", "fused/loss.cuh",
                                              "fused::loss_parts_kernel<%d>"},
                         loss_family = {"loss", "fused/loss.cuh", "fused::loss_kernel<%d>"},
                         bags_family = {"bags", "fused/bags.cuh", "fused::bags_kernel<int%d_t>"},
                         complex_family = {"complex", "fused/complex.cuh",
                                           "fused::complex_kernel<TypeOf<%d>>"};

/* None of these can change a result. */
enum {
  kLossBlocksPerSm = 4,
  kMostTilesOfOneBlock = 2, /* of a loss, which then takes one launch */
  kTermsOfMember = 8        /* of a team that reads a row of complex numbers */
};

static int64_t blocks_for(const vsum_setting *setting, int64_t threads) {
  return allowed_blocks(setting, divide_up(threads, kThreads));
}

static vsum_status take_launch(vsum_term term, vsum_launch launch, vsum_taker taker) {
  vsum_plan plan;
  vsum_start_plan(&plan, "fused", term);
  vsum_add_launch(&plan, &launch);
  return taker.take(taker.owner, &plan);
}

vsum_status vsum_plan_differences(const vsum_setting *setting, vsum_differences job,
                                  vsum_taker taker) {
  return take_launch(
      VSUM_TERM_VALUE,
      (vsum_launch){.kernel = {&differences_family, {job.dtype}},
                    .blocks = blocks_for(setting, divide_up(job.count, kDifferencesAtOnce)),
                    .arguments = {&job}},
      taker);
}

vsum_status vsum_plan_row_dots(const vsum_setting *setting, vsum_row_dots dots, vsum_taker taker) {
  return take_launch(VSUM_TERM_PRODUCT,
                     (vsum_launch){.kernel = {&dots_family, {dots.dtype}},
                                   .blocks = blocks_for(setting, dots.count * kLanesOfDot),
                                   .arguments = {&dots}},
                     taker);
}

vsum_status vsum_plan_norms(const vsum_norms *norms, vsum_taker taker) {
  const bool in_doubles = norms->dtype == VSUM_F64 || norms->out_dtype == VSUM_F64;
  vsum_listed_norms list = {
      .result = {norms->roots ? VSUM_ENDING_ROOT : VSUM_ENDING_NONE, norms->out_dtype, 0}};
  vsum_status status = VSUM_OK;
  for (int64_t first = 0; first < norms->count && !status; first += kMostNorms) {
    const int64_t count = least_of(norms->count - first, kMostNorms);
    memcpy(list.arrays, norms->arrays + first, (size_t)count * sizeof *list.arrays);
    status = take_launch(
        norms->squares ? VSUM_TERM_SQUARE : VSUM_TERM_MAGNITUDE,
        (vsum_launch){.kernel = {&norms_family, {norms->dtype, in_doubles, norms->squares != 0}},
                      .blocks = count,
                      .arguments = {&list}},
        taker);
  }
  return status;
}

vsum_status vsum_plan_loss(const vsum_setting *setting, vsum_loss loss, vsum_taker taker) {
  const int64_t tiles =
      blocks_for(setting, divide_up(loss.sizes[0] * loss.sizes[2], kLossesAtOnce));
  vsum_loss_parts parts = {0};
  vsum_plan plan;
  vsum_start_plan(&plan, "fused", VSUM_TERM_PRODUCT);
  if (tiles > kMostTilesOfOneBlock) {
    parts.count = (unsigned)least_of(tiles, vsum_wave(setting, kLossBlocksPerSm, 0));
    vsum_reserve(&plan, (void *)&parts.sums, parts.count * (int64_t)sizeof *parts.sums);
    vsum_add_launch(&plan, &(vsum_launch){.kernel = {&loss_parts_family, {loss.dtype}},
                                          .blocks = parts.count,
                                          .arguments = {&loss, &parts}});
  }
  vsum_add_launch(&plan, &(vsum_launch){.kernel = {&loss_family, {loss.dtype}},
                                        .blocks = 1,
                                        .early = parts.count,
                                        .arguments = {&loss, &parts}});
  return taker.take(taker.owner, &plan);
}

vsum_status vsum_plan_bags(const vsum_setting *setting, vsum_bags bags, vsum_taker taker) {
  return take_launch(VSUM_TERM_VALUE,
                     (vsum_launch){.kernel = {&bags_family, {8 * size_of(bags.dtype)}},
                                   .blocks = blocks_for(setting, bags.size_count * kLanesOfBag),
                                   .arguments = {&bags}},
                     taker);
}

/* A team makes a row's loads neighbours. Columns take one only if the card would be idle. */
vsum_status vsum_plan_complex_variance(const vsum_setting *setting, const vsum_job *job,
                                       vsum_taker taker) {
  vsum_layout layout;
  vsum_make_layout(&job->reduction, job->term, 0, &layout);
  const int64_t outputs = layout.kept.count, members = layout.reduced.count / kTermsOfMember;
  const bool in_rows = layout.reduced.dims->strides[VSUM_X] < layout.kept.dims->strides[VSUM_X];
  const int64_t team = in_rows ? members : least_of(members, busy_threads(setting) / outputs);
  vsum_complex_variance own = {.data = layout.data[VSUM_X],
                               .out = layout.out,
                               .result = job->result,
                               .correction = job->variance.correction,
                               .repeats = llabs(layout.times),
                               .team_bits = bits_within(clamp(team, 1, kWarp))};
  own.outputs = vsum_make_walk(&layout.kept, &own.axes);
  own.terms = vsum_make_walk(&layout.reduced, &own.axes);
  return take_launch(VSUM_TERM_MOMENTS,
                     (vsum_launch){.kernel = {&complex_family, {layout.dtypes[VSUM_X]}},
                                   .blocks = blocks_for(setting, outputs << own.team_bits),
                                   .arguments = {&own},
                                   .adds_in = "bounds",
                                   .team = 1 << own.team_bits},
                     taker);
}

void vsum_list_fused(const vsum_setting *setting, vsum_dtype dtype, vsum_taker taker) {
  vsum_plan_row_dots(setting, (vsum_row_dots){.dtype = dtype}, taker);
  vsum_plan_norms(&(vsum_norms){&(vsum_normed){0}, 1, dtype, dtype, true, true}, taker);
  vsum_plan_loss(setting, (vsum_loss){.sizes = {1 << 20, 1, 1}, .dtype = dtype}, taker);
  vsum_plan_bags(setting, (vsum_bags){.dtype = VSUM_I64}, taker);
  if (size_of(dtype) == 2) {
    vsum_plan_differences(setting, (vsum_differences){.dtype = dtype}, taker);
  } else {
    take_launch(VSUM_TERM_MOMENTS, (vsum_launch){.kernel = {&complex_family, {dtype}}}, taker);
  }
}
