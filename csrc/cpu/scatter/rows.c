/* Adds groups of source rows to their rows of out, a strip of columns at a time.
 *
 * Threads take turns at *tickets*: one strip of the groups that start in one range of the sorted
 * items. A *large* group would keep the other threads waiting, so they all share it afterwards. */
#include "cpu/scatter/groups.h"

typedef struct work {
  const vsum_groups *groups;
  const vsum_threads *threads;
  int64_t strips_per_run, strips; /* along the row's first dimension, and in the whole row */
  int64_t range, tickets;         /* the items of each ticket, and how many tickets there are */
  int64_t large;                  /* a group with more items than this */
  _Atomic int64_t next_ticket;
} work;

/* Some adjacent columns. */
typedef struct strip {
  const vsum_groups *groups;
  const char *source; /* moved on to the strip's first column */
  int64_t out;        /* bytes from a row of out to its first column */
  int64_t count;
  int64_t ahead; /* how many items further on to prefetch, at least */
} strip;

/* The strips of a run are nearly equal. */
static strip strip_of(const work *w, int64_t number) {
  const vsum_scatter_plan *plan = w->groups->plan;
  const int64_t width = plan->row.dims[0].size, parts = w->strips_per_run;
  const int32_t part = (int32_t)(number % parts);
  const int64_t begin = vsum_share(width, VSUM_SHARE_UNIT, part, (int32_t)parts);
  const int64_t end = vsum_share(width, VSUM_SHARE_UNIT, part + 1, (int32_t)parts);
  vsum_cursor cursor;
  vsum_seek(&cursor,
            vsum_indices_of(&plan->row, (vsum_place){{0}}, number / parts * width + begin, 0));
  const int64_t *at = cursor.place.offsets;
  return (strip){w->groups, plan->job->source + at[VSUM_SOURCE] * plan->size,
                 at[VSUM_OUT] * plan->size, end - begin,
                 VSUM_LISTED_PREFETCH_BYTES / ((end - begin) * plan->size + 64) + 1};
}

/* Lines that are read side by side must prefetch beyond the last of them. */
static int64_t ahead_of(const strip *s, int64_t lines) {
  return lines > s->ahead ? lines : s->ahead;
}

static inline void copy_strided(char *to, const char *from, int64_t stride, int64_t count,
                                int64_t size) {
  for (int64_t i = 0; i < count; ++i)
    vsum_copy_element(to + i * size, from + i * stride * size, size);
}

/* For lines that a vector loop cannot read where they lie: their elements are `stride` apart, or
 * too few. Line i starts offsets[i] bytes from `first`, and is copied to a stage. */
static void add_through_stage(const strip *s, const char *first, int64_t stride,
                              const int64_t *offsets, int64_t count, vsum_estimates *estimates) {
  const vsum_scatter_plan *plan = s->groups->plan;
  const int64_t size = plan->size, length = s->count < VSUM_WIDEST ? VSUM_WIDEST : s->count;
  _Alignas(64) char stage[VSUM_STAGE_BYTES];
  static_assert(sizeof stage >= VSUM_STRIP * sizeof(double), "a stage holds a line");
  vsum_lines lines = {VSUM_TERM_VALUE, plan->job->dtype, 0,
                      length,          .data = {stage},  .pitch = {length * size}};
  for (; count; count -= lines.count, offsets += lines.count) {
    lines.count =
        count * lines.pitch[0] <= VSUM_STAGE_BYTES ? count : VSUM_STAGE_BYTES / lines.pitch[0];
    if (length > s->count) memset(stage, 0, (size_t)(lines.count * lines.pitch[0]));
    for (int64_t i = 0; i < lines.count; ++i) {
      char *to = stage + i * lines.pitch[0];
      if (size == 2) copy_strided(to, first + offsets[i], stride, s->count, 2);
      if (size == 4) copy_strided(to, first + offsets[i], stride, s->count, 4);
      if (size == 8) copy_strided(to, first + offsets[i], stride, s->count, 8);
    }
    plan->loops->add_columns(&lines, estimates, 0);
  }
}

/* Sets the estimates to the sums of items [begin, end), and prefetches the items after them. */
static void estimate_items(const strip *s, int64_t begin, int64_t end, vsum_estimates *estimates) {
  const vsum_scatter_plan *plan = s->groups->plan;
  const int64_t *offsets = (const int64_t *)s->groups->items;
  const int64_t stride = plan->row.dims[0].strides[VSUM_SOURCE];
  const int64_t ahead = ahead_of(s, vsum_min(end - begin, VSUM_RANGED_LINES));
  const int64_t last_ones = plan->along.size - ahead; /* which have no item that far ahead */
  plan->loops->clear(estimates, s->count < VSUM_WIDEST ? VSUM_WIDEST : s->count);
  if (stride != 1 || s->count < VSUM_WIDEST) {
    for (int64_t i = begin; i < vsum_min(vsum_min(end, begin + ahead), last_ones); ++i) {
      __builtin_prefetch(s->source + offsets[i + ahead]);
    }
    add_through_stage(s, s->source, stride, offsets + begin, end - begin, estimates);
    return;
  }
  vsum_lines lines = {VSUM_TERM_VALUE, plan->job->dtype, 0, s->count, .data = {s->source}};
  for (; begin < end; begin += lines.count) {
    lines.count = (begin < last_ones ? vsum_min(end, last_ones) : end) - begin;
    plan->loops->add_listed(&lines, offsets + begin, begin < last_ones ? ahead : 0, estimates);
  }
}

/* Bytes from a row of out to the one to prefetch. */
static int64_t out_ahead(const vsum_scatter_plan *plan) {
  return 2 * plan->along.strides[VSUM_OUT] * plan->size;
}

/* Adds the old values to the estimates of a slot's items, and writes the sums in their place. */
static void finish_group(const strip *s, int64_t slot, vsum_estimates *estimates) {
  const vsum_groups *groups = s->groups;
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t size = plan->size, *strides = plan->row.dims[0].strides;
  char *out = vsum_output_of_slot(groups, slot) + s->out;
  const int64_t rows[] = {0, out_ahead(plan)};
  if (strides[VSUM_OUT] != 1 || s->count < VSUM_WIDEST) {
    add_through_stage(s, out, strides[VSUM_OUT], rows, 1, estimates);
  } else {
    const vsum_lines old = {VSUM_TERM_VALUE, plan->job->dtype, 1, s->count, .data = {out}};
    plan->loops->add_listed(&old, rows, 1, estimates);
  }

  int16_t doubts[VSUM_STRIP];
  const vsum_outputs to = vsum_scatter_outputs(plan, out, strides[VSUM_OUT], doubts);
  const int64_t *bounds = groups->bounds + slot;
  for (int64_t i = plan->loops->certify(estimates, s->count, &to); i-- > 0;) {
    const vsum_scattered_terms terms = {s->source + doubts[i] * strides[VSUM_SOURCE] * size,
                                        (const int64_t *)groups->items + bounds[0],
                                        bounds[1] - bounds[0]};
    vsum_add_exactly(plan, terms, out + doubts[i] * strides[VSUM_OUT] * size);
  }
}

static bool suits_short_sums(const strip *s) {
  const vsum_scatter_plan *plan = s->groups->plan;
  const int64_t *strides = plan->row.dims[0].strides;
  return plan->job->dtype != VSUM_F64 && s->count >= 4 * (int64_t)VSUM_WIDEST &&
         strides[VSUM_SOURCE] == 1 && strides[VSUM_OUT] == 1;
}

/* A few narrow floats nearly always add up exactly, and then need no estimates. If these do not, it
 * returns false and changes nothing. */
static bool write_short_sums(const strip *s, int64_t slot) {
  const vsum_groups *groups = s->groups;
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t *bounds = groups->bounds + slot, count = bounds[1] - bounds[0];
  const vsum_lines lines = {VSUM_TERM_VALUE, plan->job->dtype, count, s->count,
                            .data = {s->source}};
  const int64_t ahead = vsum_min(ahead_of(s, count), plan->along.size - bounds[1]);
  return plan->loops->write_listed(&lines, (const int64_t *)groups->items + bounds[0], ahead,
                                   vsum_output_of_slot(groups, slot) + s->out, out_ahead(plan));
}

/* The first slot that starts at this item or later, or else the number of slots. */
static int64_t first_slot_from(const vsum_groups *groups, int64_t item) {
  int64_t low = 0, high = groups->plan->slots;
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    *(groups->bounds[middle] < item ? &low : &high) = middle + (groups->bounds[middle] < item);
  }
  return low;
}

static void take_tickets(vsum_parts *parts, int32_t part) {
  (void)part;
  work *w = parts->work;
  const int64_t *bounds = w->groups->bounds;
  vsum_estimates estimates;
  for (int64_t ticket = w->next_ticket++; ticket < w->tickets; ticket = w->next_ticket++) {
    const int64_t begin = ticket / w->strips * w->range;
    const int64_t end = vsum_min(begin + w->range, w->groups->plan->along.size);
    const strip s = strip_of(w, ticket % w->strips);
    bool tries_short = suits_short_sums(&s); /* until one fails, as more then will */
    for (int64_t slot = first_slot_from(w->groups, begin); bounds[slot] < end; ++slot) {
      const int64_t count = bounds[slot + 1] - bounds[slot];
      if (!count || count > w->large) continue;
      if (tries_short && count <= VSUM_DIRECT_LINES) {
        tries_short = write_short_sums(&s, slot);
        if (tries_short) continue;
      }
      estimate_items(&s, bounds[slot], bounds[slot + 1], &estimates);
      finish_group(&s, slot, &estimates);
    }
  }
}

typedef struct shared_group {
  strip strip;
  int64_t slot;
  vsum_estimates estimates;
} shared_group;

static void add_share_of_group(vsum_parts *parts, int32_t part) {
  shared_group *group = parts->work;
  const strip *s = &group->strip;
  const int64_t *bounds = s->groups->bounds + group->slot, count = bounds[1] - bounds[0];
  vsum_estimates mine;
  estimate_items(s, bounds[0] + vsum_share(count, 1, part, parts->count),
                 bounds[0] + vsum_share(count, 1, part + 1, parts->count), &mine);
  vsum_lock(parts);
  s->groups->plan->loops->merge(&group->estimates, &mine, 0, s->count, VSUM_PRECISE);
  vsum_unlock(parts);
}

static void add_large_group(const work *w, int64_t slot) {
  const int64_t count = w->groups->bounds[slot + 1] - w->groups->bounds[slot];
  shared_group group;
  group.slot = slot;
  for (int64_t number = 0; number < w->strips; ++number) {
    group.strip = strip_of(w, number);
    w->groups->plan->loops->clear(&group.estimates, group.strip.count);
    const int32_t parts = vsum_parts_for(w->threads, count * group.strip.count);
    vsum_run_parts(w->threads, parts, add_share_of_group, &group);
    finish_group(&group.strip, slot, &group.estimates);
  }
}

void vsum_add_groups_of_rows(const vsum_groups *groups, const vsum_threads *threads) {
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t width = plan->row.dims[0].size, items = plan->along.size;
  const int32_t parts = vsum_parts_for(threads, items * plan->row.count);
  work w = {.groups = groups, .threads = threads};
  w.strips_per_run = (width + VSUM_STRIP - 1) / VSUM_STRIP;
  w.strips = plan->row.count / width * w.strips_per_run;
  w.range = VSUM_TERMS_PER_THREAD / vsum_min(width, VSUM_STRIP);
  w.tickets = (items + w.range - 1) / w.range * w.strips;
  /* One strip of a large group is more than a quarter of a thread's share of all the work. */
  w.large = parts > 1 ? items * w.strips / (4 * (int64_t)parts) + 2 * w.range : items;
  vsum_run_parts(threads, parts, take_tickets, &w);
  for (int64_t slot = 0; slot < plan->slots && w.large < items; ++slot) {
    if (groups->bounds[slot + 1] - groups->bounds[slot] > w.large) add_large_group(&w, slot);
  }
}
