/* Finds outputs from their exact totals, and shares that work among threads. */
#include "cpu/plan.h"
#include "cpu/team.h"

enum {
  /* Columns share cache lines. So a group of them is walked together, each a stretch in turn. */
  GROUP_OUTPUTS = 16,
  GROUP_WORDS = 1152,
  STRETCH = 512,
  FEWEST_FOR_ADDER = 256 /* fewer terms do not repay its start and its drain */
};

static_assert(GROUP_WORDS >= (int)VSUM_MOST_WORDS, "a group holds at least one total");

/* Some of a tile's outputs, by their numbers. */
typedef struct listing {
  const vsum_tile *tile;
  const int16_t *numbers;
  int64_t count;
  int64_t *words; /* their totals, one after another, once they are a group */
} listing;

static vsum_place place_of(const listing *list, int64_t i) {
  return vsum_step(list->tile->place, &list->tile->plan->layout.kept.dims[0], list->numbers[i]);
}

static int64_t words_in_total(const listing *list) {
  return list->tile->plan->total.limbs + VSUM_FLAGS;
}

static vsum_total total_of(const listing *group, int64_t i) {
  const vsum_format *format = &group->tile->plan->total;
  return (vsum_total){group->words + i * words_in_total(group), 1, format->first, format->limbs};
}

static void clear_totals(const listing *group) {
  memset(group->words, 0, (size_t)(group->count * words_in_total(group)) * sizeof(int64_t));
}

/* Sets the group's totals to one share of a member's terms. Returns false if that is empty. */
static bool total_share(const listing *group, int64_t member, int32_t part, int32_t parts) {
  vsum_layout room;
  vsum_terms terms;
  const int64_t times =
      vsum_share_member(group->tile, group->count, member, part, parts, &room, &terms);
  if (terms.begin == terms.end) return false;
  clear_totals(group);
  for (const int64_t end = terms.end; terms.begin < end; terms.begin = terms.end) {
    terms.end = group->count > 1 ? vsum_min(terms.begin + STRETCH, end) : end;
    const bool floats =
        vsum_adder_takes(terms.layout, terms.term) && terms.end - terms.begin >= FEWEST_FOR_ADDER;
    for (int64_t i = 0; i < group->count; ++i) {
      terms.place = place_of(group, i);
      (floats ? vsum_walk_floats : vsum_walk_doubles)(terms, total_of(group, i));
    }
  }
  for (int64_t i = 0; i < group->count && times != 1; ++i) vsum_scale(total_of(group, i), times);
  return true;
}

static void add_share_of_terms(vsum_team *team, int32_t part) {
  const listing *group = team->work;
  int64_t words[GROUP_WORDS];
  const listing mine = {group->tile, group->numbers, group->count, words};
  for (int64_t member = 0; member < group->tile->plan->job->layouts; ++member) {
    if (!total_share(&mine, member, part, team->parts)) continue;
    vsum_lock(team);
    for (int64_t i = 0; i < group->count; ++i) vsum_merge(total_of(group, i), total_of(&mine, i));
    vsum_unlock(team);
  }
}

static void finish(const vsum_job *job, vsum_total total, void *out) {
  if (job->result.dtype != VSUM_I64) {
    vsum_finish(total, job->result, out);
    return;
  }
  /* Carried limbs are the total in two's complement. 2^0 is bit 22 of limb 4. */
  vsum_scale(total, 1);
  const uint64_t *limbs = (const uint64_t *)total.words;
  vsum_store_bits(limbs[4] >> 22 | limbs[5] << 10 | limbs[6] << 42, out, sizeof(int64_t));
}

static void total_group(listing *group) {
  const vsum_plan *plan = group->tile->plan;
  const int32_t parts = vsum_parts_for(group->tile->threads, group->count * plan->terms);
  if (plan->job->of_totals) {
    memcpy(group->words, vsum_element(&plan->layout, place_of(group, 0), VSUM_X),
           (size_t)plan->total.size);
    if (plan->times != 1) vsum_scale(total_of(group, 0), plan->times);
  } else if (parts == 1 && plan->job->layouts == 1) {
    if (!total_share(group, 0, 0, 1)) clear_totals(group);
  } else {
    clear_totals(group);
    vsum_run_team(group->tile->threads, parts, add_share_of_terms, group);
  }
  for (int64_t i = 0; i < group->count; ++i) {
    finish(plan->job, total_of(group, i), vsum_output(plan, place_of(group, i)));
  }
}

static int64_t group_size(const listing *list) {
  const vsum_plan *plan = list->tile->plan;
  if (plan->terms <= STRETCH || !vsum_is_by_columns(&plan->layout)) return 1;
  return vsum_min(GROUP_OUTPUTS, GROUP_WORDS / words_in_total(list));
}

static void total_groups(const listing *list) {
  int64_t words[GROUP_WORDS];
  const int64_t size = group_size(list);
  for (int64_t i = 0; i < list->count; i += size) {
    total_group(&(listing){list->tile, list->numbers + i, vsum_min(size, list->count - i), words});
  }
}

static void total_share_of_groups(vsum_team *team, int32_t part) {
  const listing *list = team->work;
  vsum_tile alone = *list->tile;
  alone.threads = NULL;
  const int64_t begin = vsum_share(list->count, group_size(list), part, team->parts);
  const int64_t end = vsum_share(list->count, group_size(list), part + 1, team->parts);
  total_groups(&(listing){&alone, list->numbers + begin, end - begin, NULL});
}

void vsum_total_tile(const vsum_tile *tile, const int16_t *listed, int64_t count) {
  listing list = {tile, listed, count, NULL};
  const int32_t parts = vsum_parts_for(tile->threads, count * tile->plan->terms);
  if (parts > 1 &&
      count > group_size(&list) *
                  vsum_parts_for(tile->threads, group_size(&list) * tile->plan->terms)) {
    vsum_run_team(tile->threads, parts, total_share_of_groups, &list);
  } else {
    total_groups(&list);
  }
}
