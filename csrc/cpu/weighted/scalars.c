/* Weighted sums whose rows are one narrow element, which would leave a vector's lanes empty. Each
 * target gets a pair of bounds instead, and a count. */
#include "cpu/loops/loops.h"
#include "cpu/plan/threads.h"
#include "cpu/weighted/weighted.h"

#define ALWAYS static inline __attribute__((always_inline))

typedef struct scalars {
  const vsum_member *member;
  int64_t first, targets;
  vsum_pair *pairs; /* with room for whole vectors */
  int64_t *counts;
} scalars;

static const char *start_of(const vsum_member *member, const char *array, int which) {
  return array + member->offsets[which] * vsum_format_of(member->job->scatter.dtype).size;
}

/* With the operands' types as constants, where the caller knows them. */
ALWAYS void add_terms_as(scalars s, vsum_weighting weighting, vsum_dtype dtype) {
  const vsum_member member = *s.member;
  const vsum_scatter_job *job = &member.job->scatter;
  const char *source = start_of(&member, job->source, VSUM_SCATTER_SOURCE);
  const int64_t step = job->strides[VSUM_SCATTER_SOURCE];
  if (!member.list && !weighting.offsets.dtype) {
    for (int64_t e = 0; e < weighting.terms; ++e) {
      const int64_t target = vsum_target_of(job, member.offsets[VSUM_SCATTER_INDEX], e);
      if (vsum_is_skipped(job, target)) continue;
      const vsum_tap term = vsum_term_at(&weighting, e);
      s.pairs[target] +=
          vsum_pair_of(term.weight * vsum_double_at(source, term.source * step, dtype));
      ++s.counts[target];
    }
    return;
  }
  for (int64_t t = 0, place = vsum_bound_of(&member, s.first); t < s.targets; ++t) {
    const int64_t end = vsum_bound_of(&member, s.first + t + 1);
    vsum_pair sum = {0, 0};
    for (s.counts[t] = end - place; place < end; ++place) {
      const vsum_tap term = member.list ? member.list[place] : vsum_term_at(&weighting, place);
      sum += vsum_pair_of(term.weight * vsum_double_at(source, term.source * step, dtype));
    }
    s.pairs[t] = sum;
  }
}

/* A quotient that is rounded up is an upper bound too. */
static __attribute__((noinline)) void bound(const scalars *s) {
  const vsum_scatter_job *job = &s->member->job->scatter;
  vsum_weighting weighting = s->member->job->weighting;
  if (job->dtype == VSUM_F32 && weighting.weights.dtype == VSUM_F32 &&
      weighting.picks.dtype == VSUM_I64) { /* NOLINT(bugprone-branch-clone): it knows the types */
    add_terms_as(*s, weighting, VSUM_F32);
  } else {
    add_terms_as(*s, weighting, job->dtype);
  }
  const char *x = start_of(s->member, job->x, VSUM_SCATTER_X);
  for (int64_t t = 0; t < s->targets && (vsum_adds_x(&weighting) || weighting.averages); ++t) {
    if (!s->counts[t]) continue;
    if (vsum_adds_x(&weighting))
      s->pairs[t] += vsum_pair_of(
          vsum_double_at(x, (s->first + t) * job->strides[VSUM_SCATTER_X], job->dtype));
    if (weighting.averages)
      s->pairs[t] /= (double)vsum_weighted_result(&weighting, true, 0, s->counts[t]).divisor;
  }
}

size_t vsum_scalars_size(int64_t targets) {
  return (size_t)(targets + VSUM_WIDEST) * (sizeof(vsum_pair) + sizeof(int64_t));
}

bool vsum_write_scalars(const vsum_member *member, int64_t first, int64_t targets, void *memory) {
  const vsum_scatter_job *job = &member->job->scatter;
  if (job->row.count > 1 || job->dtype == VSUM_F64) return false;
  scalars s = {member, first, targets, memory, NULL};
  s.counts = (int64_t *)(s.pairs + targets + VSUM_WIDEST);
  memset(memory, 0, vsum_scalars_size(targets));
  vsum_round_up(true);
  bound(&s);
  vsum_round_up(false);
  if (!vsum_current_loops()->round_pairs(s.pairs, targets, job->dtype)) return false;
  const int size = vsum_format_of(job->dtype).size;
  const int64_t x_step = job->strides[VSUM_SCATTER_X] * size,
                out_step = job->strides[VSUM_SCATTER_OUT] * size;
  const char *x = start_of(member, job->x, VSUM_SCATTER_X) + first * x_step;
  char *out = (char *)start_of(member, job->out, VSUM_SCATTER_OUT) + first * out_step;
  const bool has_x = member->job->weighting.has_x, in_place = job->in_place;
  for (int64_t t = 0; t < targets; ++t) {
    const char *from = s.counts[t] || !has_x ? (const char *)memory + t * size : x + t * x_step;
    if (s.counts[t] || !in_place)
      vsum_store_bits(vsum_load_bits(from, size), out + t * out_step, size);
  }
  return true;
}
