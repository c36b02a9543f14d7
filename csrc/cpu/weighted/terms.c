/* Checks a weighted sum's terms, and lists them by target with a counting sort. */
#include "cpu/plan/threads.h"
#include "cpu/weighted/weighted.h"

typedef struct check {
  const vsum_weighted_job *job;
  atomic_bool failed;
} check;

static bool are_below(vsum_vector indices, int64_t begin, int64_t end, int64_t limit) {
  uint64_t signs = 0;
  for (int64_t e = begin; e < end; ++e)
    signs |= vsum_sign_of_stray(vsum_index_in(indices, e), limit);
  return !(signs >> 63);
}

static void check_share(vsum_parts *parts, int32_t part) {
  check *all = parts->work;
  const vsum_scatter_job *scatter = &all->job->scatter;
  const vsum_weighting *weighting = &all->job->weighting;
  const int64_t begin = vsum_share(weighting->terms, 1, part, parts->count);
  const int64_t end = vsum_share(weighting->terms, 1, part + 1, parts->count);
  const int64_t last = vsum_share(scatter->targets, 1, part + 1, parts->count);
  bool fit = !weighting->picks.dtype || are_below(weighting->picks, begin, end, weighting->slices);
  for (int64_t t = vsum_share(scatter->targets, 1, part, parts->count);
       t < last && weighting->offsets.dtype; ++t)
    fit &= vsum_are_in_order(weighting, vsum_offset_of(weighting, t),
                             vsum_offset_of(weighting, t + 1));
  for (int64_t m = 0; m < scatter->batch.count && scatter->index; ++m) {
    int64_t offsets[VSUM_SCATTER_ARRAYS] = {0};
    vsum_add_offsets(&scatter->batch, 0, m, offsets);
    for (int64_t e = begin; e < end; ++e) {
      const int64_t target = vsum_target_of(scatter, offsets[VSUM_SCATTER_INDEX], e);
      fit &= (uint64_t)target < (uint64_t)scatter->targets || vsum_is_skipped(scatter, target);
    }
  }
  if (!fit) all->failed = true;
}

bool vsum_are_terms_in_range(const vsum_weighted_job *job, const vsum_threads *threads) {
  check all = {.job = job};
  const int64_t terms = job->kind.axes ? 0 : job->scatter.batch.count * job->weighting.terms;
  vsum_run_parts(threads, vsum_parts_for(threads, terms), check_share, &all);
  return !all.failed;
}

/* Target t is counted in bounds[t + 2]. Running sums then leave its start in bounds[t + 1], and
 * placing its terms moves that on to its end. */
static void visit_index(const vsum_member *member, bool placing) {
  const vsum_scatter_job *scatter = &member->job->scatter;
  const vsum_weighting weighting = member->job->weighting;
  for (int64_t e = 0; e < weighting.terms; ++e) {
    const int64_t target = vsum_target_of(scatter, member->offsets[VSUM_SCATTER_INDEX], e);
    if (vsum_is_skipped(scatter, target)) continue;
    const int64_t place = member->bounds[target + 2 - placing]++;
    if (placing) member->list[place] = vsum_term_at(&weighting, e);
  }
}

static void visit_taps(const vsum_member *member, bool placing) {
  const vsum_grid grid = member->job->sampling.grid;
  const int bits = member->job->kind.axes * vsum_tap_bits(member->job->kind.mode);
  enum { AT_ONCE = 16 };
  vsum_tap taps[AT_ONCE * VSUM_MOST_TAPS];
  for (int64_t first = 0; first < grid.samples; first += AT_ONCE) {
    const int64_t count = vsum_clamp(grid.samples - first, 0, AT_ONCE);
    vsum_visit_samples(member->job, (vsum_samples){member->number, first, count, taps});
    for (int64_t i = 0; i < count << bits; ++i) {
      if (taps[i].source < 0) continue;
      const int64_t place = member->bounds[taps[i].source + 2 - placing]++;
      if (placing) member->list[place] = (vsum_tap){taps[i].weight, first + (i >> bits)};
    }
  }
}

static void visit_terms(const vsum_member *member, bool placing) {
  (member->job->kind.axes ? visit_taps : visit_index)(member, placing);
}

void vsum_list_terms(const vsum_member *member) {
  const int64_t targets = member->job->scatter.targets;
  memset(member->bounds, 0, (size_t)(targets + 2) * sizeof *member->bounds);
  visit_terms(member, false);
  for (int64_t t = 2, sum = 0; t <= targets; ++t) member->bounds[t] = sum += member->bounds[t];
  visit_terms(member, true);
}
