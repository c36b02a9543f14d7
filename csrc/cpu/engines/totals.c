/* The second engine. It finds outputs from their exact totals, a *bundle* at a time: one row, or a
 * few columns, which take turns so that they share the cache lines that they load. */
#include "cpu/engines/engines.h"

static_assert(VSUM_BUNDLE_WORDS >= (int)VSUM_MOST_WORDS, "a bundle holds at least one total");

/* Some of a strip's outputs, by their numbers. */
typedef struct listing {
  vsum_strip strip;
  const int16_t *numbers;
  int64_t count;
  int64_t *words; /* their totals, one after another, if they are a bundle */
} listing;

static vsum_place place_of(const listing *list, int64_t i) {
  return vsum_step(list->strip.place, &list->strip.plan->layout.kept.dims[0], list->numbers[i]);
}

static vsum_total total_of(const listing *bundle, int64_t i) {
  const vsum_dtype dtype = bundle->strip.plan->job->total;
  return vsum_total_at(bundle->words + i * vsum_words_in(dtype), dtype);
}

static void clear_totals(const listing *bundle) {
  const int64_t bytes = bundle->count * vsum_format_of(bundle->strip.plan->job->total).size;
  memset(bundle->words, 0, (size_t)bytes);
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
    terms.end = bundle->count > 1 ? vsum_min(terms.begin + VSUM_BUNDLE_TURN, end) : end;
    for (int64_t i = 0; i < bundle->count; ++i) {
      terms.origin = place_of(bundle, i);
      vsum_total_terms(bundle->strip.plan, layout, terms, total_of(bundle, i));
    }
  }
  for (int64_t i = 0; i < bundle->count && layout->times != 1; ++i) {
    vsum_scale(total_of(bundle, i), layout->times);
  }
  return true;
}

static void add_share_of_terms(vsum_parts *parts, int32_t part) {
  const listing *bundle = parts->work;
  int64_t words[VSUM_BUNDLE_WORDS];
  const listing mine = {bundle->strip, bundle->numbers, bundle->count, words};
  for (int64_t input = 0; input < mine.strip.plan->job->layouts; ++input) {
    if (!total_share(&mine, input, part, parts->count)) continue;
    vsum_lock(parts);
    for (int64_t i = 0; i < mine.count; ++i) vsum_merge(total_of(bundle, i), total_of(&mine, i));
    vsum_unlock(parts);
  }
}

static void total_bundle(listing *bundle) {
  const vsum_plan *plan = bundle->strip.plan;
  const int32_t parts = vsum_parts_for(bundle->strip.threads, bundle->count * plan->terms);
  if (plan->trace.engine == VSUM_ENGINE_STORED) {
    memcpy(bundle->words, vsum_element(&plan->layout, place_of(bundle, 0), VSUM_X),
           (size_t)vsum_format_of(plan->job->total).size);
    if (plan->layout.times != 1) vsum_scale(total_of(bundle, 0), plan->layout.times);
  } else if (parts == 1 && plan->job->layouts == 1) {
    if (!total_share(bundle, 0, 0, 1)) clear_totals(bundle);
  } else {
    clear_totals(bundle);
    vsum_run_parts(bundle->strip.threads, parts, add_share_of_terms, bundle);
  }
  for (int64_t i = 0; i < bundle->count; ++i) {
    vsum_finish(total_of(bundle, i), plan->job->result, vsum_output(plan, place_of(bundle, i)));
  }
}

static int64_t bundle_size(const vsum_plan *plan) {
  if (plan->terms <= VSUM_BUNDLE_TURN || !plan->trace.by_columns) return 1;
  return vsum_min(VSUM_BUNDLE, VSUM_BUNDLE_WORDS / vsum_words_in(plan->job->total));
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
