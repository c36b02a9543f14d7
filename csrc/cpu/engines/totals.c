/* The second engine. It finds outputs from their exact totals, a *bundle* at a time: one row, or a
 * few columns, which take turns so that they share the cache lines that they load. */
#include "cpu/engines/engines.h"

static_assert(VSUM_BUNDLE_WORDS >= 2 * VSUM_MOST_MOMENTS_WORDS,
              "a bundle holds a complex number's moments");

/* Some of a strip's outputs, by their numbers. */
typedef struct listing {
  vsum_strip strip;
  const int16_t *numbers;
  int64_t count;
  int64_t *words; /* their tallies, one after another, if they are a bundle */
} listing;

static vsum_place place_of(const listing *list, int64_t i) {
  return vsum_step(list->strip.place, &list->strip.plan->layout.kept.dims[0], list->numbers[i]);
}

/* An output's *tally* is its moments, or else its total and then a count, as moments with no
 * squares. */
static int64_t words_in_tally(const vsum_job *job) {
  return vsum_words_in(job->total) + !vsum_is_moments(job->total);
}

static vsum_moments tally_of(const listing *bundle, int64_t i) {
  const vsum_job *job = bundle->strip.plan->job;
  int64_t *words = bundle->words + i * words_in_tally(job);
  if (vsum_is_moments(job->total)) return vsum_moments_at(words, 1, job->total);
  return (vsum_moments){vsum_total_at(words, job->total), {0}, words + vsum_words_in(job->total)};
}

static void clear_totals(const listing *bundle) {
  const int64_t words = bundle->count * words_in_tally(bundle->strip.plan->job);
  memset(bundle->words, 0, (size_t)words * sizeof(int64_t));
}

/* Not inlined, so that its estimates are on the stack only while it runs. */
static __attribute__((noinline)) int64_t count_terms(const vsum_plan *plan,
                                                     const vsum_layout *layout,
                                                     vsum_indices terms) {
  vsum_estimates counts[1];
  plan->loops->clear(counts, 1);
  vsum_estimate_terms(plan, layout, VSUM_TERM_VALUE, terms, 1, VSUM_PLAIN,
                      (vsum_sums){.counts = counts});
  return (int64_t)*counts->high;
}

static void add_to_tally(vsum_plan *plan, const vsum_layout *layout, vsum_indices terms,
                         vsum_moments tally) {
  vsum_total_terms(plan, layout, vsum_first_term(layout->term), terms, tally.sum);
  if (tally.squares.limbs) vsum_total_terms(plan, layout, VSUM_TERM_SQUARE, terms, tally.squares);
  *tally.count +=
      vsum_counts_terms(plan) ? count_terms(plan, layout, terms) : terms.end - terms.begin;
}

static void scale_tally(vsum_moments tally, int64_t times) {
  if (times == 1) return;
  if (tally.squares.limbs) {
    vsum_scale_moments(tally, times);
  } else {
    vsum_scale(tally.sum, times);
    *tally.count *= times < 0 ? -times : times;
  }
}

static void merge_tally(vsum_moments tally, vsum_moments other) {
  vsum_merge(tally.sum, other.sum);
  if (tally.squares.limbs) vsum_merge(tally.squares, other.squares);
  *tally.count += *other.count;
}

/* The second part of complex numbers, if there is one, is the next tally. */
static void finish_tally(const listing *bundle, int64_t i, int parts) {
  const vsum_plan *plan = bundle->strip.plan;
  const vsum_job *job = plan->job;
  const vsum_moments tallies[] = {tally_of(bundle, i), tally_of(bundle, i + parts - 1)};
  char *out = vsum_output(plan, place_of(bundle, i));
  if (tallies->squares.limbs) {
    vsum_finish_moments(tallies, parts, job->term, job->result, job->variance, out);
  } else {
    vsum_result result = job->result;
    if (vsum_selects(&plan->layout)) result.divisor = *tallies->count;
    vsum_finish(tallies->sum, result, out);
  }
}

/* Copies the input's totals for one output, and returns how many parts it has. */
static int load_stored(const listing *bundle) {
  const vsum_layout *layout = &bundle->strip.plan->layout;
  for (int i = 0; i < layout->reduced.count; ++i) {
    const vsum_moments tally = tally_of(bundle, i);
    *tally.count = 0;
    memcpy(tally.sum.words,
           vsum_element(layout, vsum_step(place_of(bundle, 0), layout->reduced.dims, i), VSUM_X),
           (size_t)vsum_format_of(layout->dtypes[VSUM_X]).size);
    scale_tally(tally, layout->times);
  }
  return (int)layout->reduced.count;
}

/* Sets the bundle's totals to one share of an input's terms. Returns false if that is empty. */
static bool total_share(const listing *bundle, int64_t input, int32_t part, int32_t parts) {
  vsum_layout room;
  vsum_indices terms;
  const vsum_layout *layout =
      vsum_share_input(&bundle->strip, bundle->count, input, part, parts, &room, &terms);
  if (terms.begin == terms.end) return false;
  clear_totals(bundle);
  for (const int64_t end = terms.end; terms.begin < end; terms.begin = terms.end) {
    terms.end =
        vsum_min(terms.begin + (bundle->count > 1 ? VSUM_BUNDLE_TURN : VSUM_LONGEST_PIECE), end);
    for (int64_t i = 0; i < bundle->count; ++i) {
      terms.origin = place_of(bundle, i);
      add_to_tally(bundle->strip.plan, layout, terms, tally_of(bundle, i));
    }
  }
  for (int64_t i = 0; i < bundle->count; ++i) scale_tally(tally_of(bundle, i), layout->times);
  return true;
}

static void add_share_of_terms(vsum_parts *parts, int32_t part) {
  const listing *bundle = parts->work;
  int64_t words[VSUM_BUNDLE_WORDS];
  const listing mine = {bundle->strip, bundle->numbers, bundle->count, words};
  for (int64_t input = 0; input < mine.strip.plan->job->layouts; ++input) {
    if (!total_share(&mine, input, part, parts->count)) continue;
    vsum_lock(parts);
    for (int64_t i = 0; i < mine.count; ++i) merge_tally(tally_of(bundle, i), tally_of(&mine, i));
    vsum_unlock(parts);
  }
}

static void total_bundle(listing *bundle) {
  const vsum_plan *plan = bundle->strip.plan;
  const int32_t parts = vsum_parts_for(bundle->strip.threads, bundle->count * plan->terms);
  if (plan->trace.engine == VSUM_ENGINE_STORED) {
    finish_tally(bundle, 0, load_stored(bundle));
    return;
  }
  if (parts == 1 && plan->job->layouts == 1) {
    if (!total_share(bundle, 0, 0, 1)) clear_totals(bundle);
  } else {
    clear_totals(bundle);
    vsum_run_parts(bundle->strip.threads, parts, add_share_of_terms, bundle);
  }
  for (int64_t i = 0; i < bundle->count; ++i) finish_tally(bundle, i, 1);
}

static int64_t bundle_size(const vsum_plan *plan) {
  if (plan->terms <= VSUM_BUNDLE_TURN || !plan->trace.by_columns) return 1;
  return vsum_min(VSUM_BUNDLE, VSUM_BUNDLE_WORDS / words_in_tally(plan->job));
}

static void total_share_of_bundles(vsum_parts *parts, int32_t part) {
  const listing *list = parts->work;
  int64_t words[VSUM_BUNDLE_WORDS];
  const int64_t size = bundle_size(list->strip.plan);
  const int64_t end = vsum_share(list->count, size, part + 1, parts->count);
  for (int64_t i = vsum_share(list->count, size, part, parts->count); i < end; i += size) {
    total_bundle(&(listing){list->strip, list->numbers + i, vsum_min(size, end - i), words});
  }
}

void vsum_total_strip(const vsum_strip *strip, const int16_t *listed, int64_t count) {
  listing list = {*strip, listed, count, NULL};
  const int64_t size = bundle_size(strip->plan), terms = strip->plan->terms;
  /* If there are more bundles than threads that one is worth, each thread takes whole bundles. */
  const bool many = count > size * vsum_parts_for(strip->threads, size * terms);
  const int32_t parts = many ? vsum_parts_for(strip->threads, count * terms) : 1;
  if (parts == 1) {
    total_share_of_bundles(&(vsum_parts){.work = &list, .count = 1}, 0);
  } else {
    list.strip.threads = NULL;
    vsum_run_parts(strip->threads, parts, total_share_of_bundles, &list);
  }
}
