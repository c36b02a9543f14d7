/* The first engine. It cuts a strip's terms into patches, hands each to a vector loop as lines of
 * adjacent elements, and then has the estimates certified. */
#include "cpu/engines/engines.h"
#include "cpu/read/read.h"

static_assert((VSUM_JOINED_LINES + 1) * VSUM_WIDEST <= VSUM_STRIP, "joined lines have estimates");

/* Some outputs by some of their terms, seen as lines. Take a matrix of 100 by 64 floats.
 *
 *   to sum each row:     100 lines of 64, `rows`. All of line i goes to estimate i.
 *   to sum each column:  the same lines, not `rows`. Element j of each line goes to estimate j. */
typedef struct patch {
  const vsum_loops *loops;
  const vsum_layout *layout;
  vsum_term term;
  vsum_dtype dtype;   /* that the loop reads */
  bool rows;          /* each line has terms of one output; or else one term of each output */
  vsum_indices along; /* the elements of the first line */
  vsum_dim across;    /* from one line to the next */
  int64_t first;      /* the estimate that the first output is added to */
} patch;

/* How many bytes it is from an element to one that will be read a few pages later. That one has the
 * same place in a later line, or, if lines are long or few, lies further along the same line. */
static int64_t prefetch_distance(const patch *p, int operand) {
  const int64_t size = vsum_format_of(p->layout->dtypes[operand]).size;
  const int64_t length = p->along.end - p->along.begin, pitch = p->across.strides[operand];
  int64_t lines = VSUM_PREFETCH_BYTES / (length * size);
  if (!p->rows) lines = (lines / 2 / VSUM_LINES_AT_ONCE + 1) * VSUM_LINES_AT_ONCE;
  if (lines && lines < p->across.size) return lines * pitch * size;
  return p->rows || pitch == length ? VSUM_PREFETCH_BYTES : length * size;
}

/* If the loop cannot read the patch where it lies, as much as fits is copied to a stage in L1 and
 * added, and so on. Lines whose elements are far apart share cache lines with one another, so a
 * short part of many such lines is staged together. */
static void add_patch(const patch *p, vsum_estimates *estimates) {
  _Alignas(64) char stage[2][VSUM_STAGE_BYTES];
  const vsum_layout *layout = p->layout;
  const int64_t size = vsum_format_of(p->dtype).size, length = p->along.end - p->along.begin;
  vsum_add_lines *add = p->rows ? p->loops->add_rows : p->loops->add_columns;
  vsum_lines lines = {p->term, p->dtype, p->across.size, length, {0}, {0}, {0}};
  bool in_place = p->along.ndim == 1 && length >= VSUM_WIDEST && !vsum_selects(layout);
  for (int a = 0; a < vsum_traits_of(p->term).operands; ++a) {
    in_place &= layout->dtypes[a] == p->dtype && p->along.dims->strides[a] == 1;
    lines.data[a] = vsum_element(layout, p->along.origin, a);
    lines.pitch[a] = p->across.strides[a] * size;
    lines.ahead[a] = prefetch_distance(p, a);
  }
  if (in_place) {
    add(&lines, estimates, p->first);
    return;
  }
  const bool apart = !p->rows || (p->across.size > 1 && p->along.dims->strides[VSUM_X] != 1);
  const int64_t most = vsum_min(length, apart ? VSUM_STAGED_LENGTH : VSUM_STAGE_BYTES / size);
  const int64_t pitch = (most + VSUM_WIDEST - 1) / VSUM_WIDEST * VSUM_WIDEST * size;
  vsum_lines staged = {p->term, p->dtype, 0, 0, {stage[0], stage[1]}, {pitch, pitch}, {0}};
  for (int64_t line = 0; line < p->across.size; line += staged.count) {
    staged.count = vsum_min(p->across.size - line, VSUM_STAGE_BYTES / pitch);
    for (vsum_indices part = p->along; part.begin < p->along.end; part.begin = part.end) {
      part.end = vsum_min(part.begin + most, p->along.end);
      staged.length = part.end - part.begin < VSUM_WIDEST ? VSUM_WIDEST : part.end - part.begin;
      for (int a = 0; a < vsum_traits_of(p->term).operands; ++a) {
        if (staged.length == VSUM_WIDEST) memset(stage[a], 0, (size_t)(staged.count * pitch));
        for (int64_t i = 0; i < staged.count; ++i) {
          part.origin = vsum_step(p->along.origin, &p->across, line + i);
          vsum_read(p->loops, layout, a, part, lines.ahead[a], p->dtype, stage[a] + i * pitch);
          if (vsum_selects(layout))
            vsum_select(p->loops, layout, part, p->dtype, stage[a] + i * pitch, stage[1]);
        }
      }
      add(&staged, estimates, p->first + (p->rows ? line : part.begin));
    }
  }
}

/* Whether there are too few columns to fill a vector, but their lines follow on with no gap, as
 * those of points or pixels do. 32 lines of 3 columns are then read as one line of 96, into
 * estimates 8 to 103. Afterwards, estimates 8, 11, 14 and so on are added to estimate 0. */
static bool joins_lines(const vsum_layout *layout, int64_t outputs) {
  const vsum_dim *kept = layout->kept.dims, *terms = layout->reduced.dims;
  bool joins = outputs > 1 && outputs < VSUM_WIDEST && terms->size >= 2 * VSUM_JOINED_LINES;
  for (int a = 0; a < layout->operands; ++a) {
    joins &= kept->strides[a] == 1 && terms->strides[a] == outputs;
  }
  return joins;
}

void vsum_estimate_terms(const vsum_plan *plan, const vsum_layout *layout, vsum_term term,
                         vsum_indices terms, int64_t outputs, vsum_adding adding,
                         vsum_estimates *estimates) {
  const vsum_dtype own = layout->dtypes[VSUM_X];
  const bool plain = adding == VSUM_PLAIN && vsum_is_f32_or_half(own) &&
                     (layout->masked || layout->dtypes[VSUM_Y] == own);
  const vsum_dtype wide = adding == VSUM_WRAPPING ? VSUM_I64 : VSUM_F64;
  patch p = {.loops = plan->loops, .layout = layout, .term = term, .dtype = plain ? own : wide};
  vsum_dim kept = layout->kept.dims[0], run = terms.dims[0];
  kept.size = outputs;
  /* Runs too short to repay a loop each are gathered together, into one row for each output. */
  if (terms.ndim > 1 && outputs * (run.size + VSUM_GATHER_COST) < VSUM_CALL_COST) {
    p.rows = true;
    p.across = kept;
    for (p.along = terms; p.along.begin < terms.end; p.along.begin = p.along.end) {
      p.along.end = vsum_min(p.along.begin + VSUM_STAGE_BYTES / 2, terms.end);
      add_patch(&p, estimates);
    }
    return;
  }
  vsum_cursor cursor;
  vsum_seek(&cursor, terms);
  for (int64_t left = terms.end - terms.begin; left; left -= run.size) {
    run.size = vsum_run_length(&cursor, left);
    /* Lines follow memory, unless they would be too short for a vector. */
    const bool short_side = vsum_min(run.size, outputs) < VSUM_WIDEST;
    const bool joined = run.size >= VSUM_JOINED_LINES && joins_lines(layout, outputs);
    p.rows = !joined && (short_side ? run.size >= outputs : !plan->trace.by_columns);
    p.first = joined ? VSUM_WIDEST : 0;
    vsum_dim along = p.rows ? run : kept;
    p.across = p.rows ? kept : run;
    if (joined) {
      along.size *= VSUM_JOINED_LINES;
      p.across = (vsum_dim){run.size / VSUM_JOINED_LINES, {along.size, along.size, 0}};
      run.size -= run.size % VSUM_JOINED_LINES;
    }
    p.along = (vsum_indices){&along, 1, cursor.place, 0, along.size};
    add_patch(&p, estimates);
    vsum_advance(&cursor, run.size);
  }
}

bool vsum_write_short_columns(const vsum_strip *strip) {
  const vsum_plan *plan = strip->plan;
  const vsum_layout *layout = &plan->layout;
  const int64_t size = vsum_format_of(layout->dtypes[VSUM_X]).size;
  vsum_lines lines = {layout->term, layout->dtypes[VSUM_X], plan->terms, strip->count, {0}, {0},
                      {0}};
  lines.data[VSUM_X] = vsum_element(layout, strip->place, VSUM_X);
  lines.pitch[VSUM_X] = layout->reduced.dims->strides[VSUM_X] * size;
  lines.ahead[VSUM_X] = strip->count * size; /* into the next strip */
  return plan->loops->write_columns(&lines, plan->job->result, vsum_output(plan, strip->place));
}

/* One pass over a strip. */
typedef struct pass {
  const vsum_strip *strip;
  vsum_adding adding, merging;
  bool overflowed;
  vsum_estimates estimates;
} pass;

/* Sets the estimates to one part's share of the strip's terms. */
static void estimate_share(const pass *work, int32_t part, int32_t parts, vsum_estimates *to) {
  const vsum_plan *plan = work->strip->plan;
  const int64_t count = work->strip->count;
  const int64_t joined = joins_lines(&plan->layout, count) ? VSUM_JOINED_LINES : 0;
  plan->loops->clear(to, joined ? VSUM_WIDEST + joined * count : count);
  for (int64_t input = 0; input < plan->job->layouts; ++input) {
    vsum_layout room;
    vsum_indices terms;
    const vsum_layout *layout =
        vsum_share_input(work->strip, count, input, part, parts, &room, &terms);
    vsum_estimate_terms(plan, layout, layout->term, terms, count, work->adding, to);
  }
  for (int64_t i = 0; i < joined; ++i)
    plan->loops->merge(to, to, VSUM_WIDEST + i * count, count, work->merging);
}

static void add_share_of_terms(vsum_parts *parts, int32_t part) {
  pass *work = parts->work;
  vsum_estimates mine;
  estimate_share(work, part, parts->count, &mine);
  vsum_lock(parts);
  work->strip->plan->loops->merge(&work->estimates, &mine, 0, work->strip->count, work->merging);
  work->overflowed |= vsum_may_have_overflowed();
  vsum_unlock(parts);
}

int64_t vsum_estimate_strip(const vsum_strip *strip, vsum_adding adding,
                            int16_t doubts[VSUM_STRIP]) {
  const vsum_plan *plan = strip->plan;
  pass work;
  work.strip = strip;
  work.adding = adding;
  work.merging = adding == VSUM_PLAIN ? VSUM_PRECISE : adding;
  work.overflowed = false;
  const int32_t parts = vsum_parts_for(strip->threads, strip->count * plan->terms);
  if (parts == 1) {
    estimate_share(&work, 0, 1, &work.estimates);
  } else {
    plan->loops->clear(&work.estimates, strip->count);
    vsum_run_parts(strip->threads, parts, add_share_of_terms, &work);
  }
  vsum_outputs outputs = {plan->job->result, plan->layout.times, plan->precision, .doubts = doubts};
  outputs.out = vsum_output(plan, strip->place);
  outputs.stride = plan->layout.kept.dims[0].strides[VSUM_OUT];
  outputs.trusts_specials =
      !vsum_may_have_overflowed() && !work.overflowed && !plan->has_long_integers;
  return plan->loops->certify(&work.estimates, strip->count, &outputs);
}
