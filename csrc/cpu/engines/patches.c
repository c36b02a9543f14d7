/* Feeds the first engine. It cuts terms into patches, and hands each to the vector loops as lines
 * of adjacent elements. */
#include "cpu/engines/engines.h"
#include "cpu/read/read.h"

static_assert(VSUM_JOINED_LINES * VSUM_WIDEST <= VSUM_STRIP, "joined lines have estimates");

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
  bool selects;       /* elements are left out of a copy, which the loop then reads */
  vsum_sums sums;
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

static bool skips_nan_itself(const patch *p) {
  return p->layout->skips_nan && !p->selects;
}

static vsum_add_lines *loop_for(const patch *p) {
  return p->rows ? p->loops->add_rows : p->loops->add_columns;
}

/* Adds lines to estimates `first` and on. Squares read their elements from `marked`. */
static void add_lines(const patch *p, const vsum_lines *lines, const char *marked, int64_t first) {
  if (p->sums.squares) {
    vsum_lines distances = *lines;
    distances.term = VSUM_TERM_MOMENTS;
    distances.data[VSUM_X] = marked;
    distances.centres = p->sums.centres + first;
    loop_for(p)(&distances, p->sums.squares, first);
  }
  if (p->sums.terms) loop_for(p)(lines, p->sums.terms, first);
}

/* Moments take two loops, so they go in blocks that the second loop finds in the cache. */
static void add_blocks(const patch *p, const vsum_lines *lines) {
  const int64_t size = vsum_format_of(p->dtype).size, terms = VSUM_BLOCK_BYTES / size;
  const int64_t most =
      lines->length > terms / 2 ? 1 : (terms / lines->length / VSUM_WIDEST + 1) * VSUM_WIDEST;
  vsum_lines block = *lines;
  for (int64_t line = 0; line < lines->count; line += most) {
    block.count = vsum_min(lines->count - line, most);
    for (int64_t i = 0; i < lines->length; i += block.length) {
      block.length = lines->length - i < 2 * terms ? lines->length - i : terms;
      block.data[VSUM_X] = lines->data[VSUM_X] + line * lines->pitch[VSUM_X] + i * size;
      add_lines(p, &block, block.data[VSUM_X], p->rows ? line : i);
    }
  }
}

/* Room in L1 for copies of some lines. A selection has one operand, and its mask in place of the
 * second. */
typedef char stage[2][VSUM_STAGE_BYTES];

static_assert(VSUM_STAGE_BYTES % (8 * VSUM_SELECT_UNIT) == 0, "a selection stays in the stage");

/* Not inlined, so that other work does not need the stack for its arrays. */
static __attribute__((noinline)) void add_selected(const patch *p, const vsum_lines *staged,
                                                   stage s, int64_t first) {
  _Alignas(64) char marked[VSUM_STAGE_BYTES];
  _Alignas(64) uint16_t ones[VSUM_STAGE_BYTES / 2];
  const int64_t pitch = staged->pitch[VSUM_X] / vsum_format_of(p->dtype).size;
  p->loops->select((vsum_selection){p->dtype, p->layout->skips_nan, s[VSUM_MASK], s[VSUM_X],
                                    p->sums.squares ? marked : NULL, p->sums.counts ? ones : NULL},
                   staged->count * pitch);
  add_lines(p, staged, marked, first);
  if (!p->sums.counts) return;
  const vsum_lines counted = {VSUM_TERM_VALUE,        VSUM_F16,
                              staged->count,          staged->length,
                              .data = {(char *)ones}, .pitch = {2 * pitch}};
  loop_for(p)(&counted, p->sums.counts, first);
}

/* Copies as much of the patch as fits to a stage and adds it, and so on. Lines whose elements are
 * far apart share cache lines with one another, so a short part of many such lines is staged
 * together. A line too short for a vector is padded with zeros, which squares must leave out. */
static void add_staged(const patch *p, const int64_t ahead[2]) {
  _Alignas(64) stage s;
  const vsum_layout *layout = p->layout;
  const int64_t size = vsum_format_of(p->dtype).size, length = p->along.end - p->along.begin;
  const bool apart = !p->rows || (p->across.size > 1 && p->along.dims->strides[VSUM_X] != 1);
  const int64_t most = vsum_min(length, apart ? VSUM_STAGED_LENGTH : VSUM_STAGE_BYTES / size);
  const int64_t room = (most + VSUM_WIDEST - 1) / VSUM_WIDEST * VSUM_WIDEST, pitch = room * size;
  vsum_lines staged = {p->term, p->dtype, .data = {s[0], s[1]}, .pitch = {pitch, pitch},
                       .skips_nan = skips_nan_itself(p)};
  for (int64_t line = 0; line < p->across.size; line += staged.count) {
    staged.count = vsum_min(p->across.size - line, VSUM_STAGE_BYTES / pitch);
    for (vsum_indices part = p->along; part.begin < p->along.end; part.begin = part.end) {
      part.end = vsum_min(part.begin + most, p->along.end);
      const bool padded = part.end - part.begin < VSUM_WIDEST;
      const bool selects = p->selects || (padded && p->sums.squares);
      staged.length = padded ? VSUM_WIDEST : part.end - part.begin;
      if (selects && padded) memset(s[VSUM_MASK], 0, (size_t)(staged.count * room));
      for (int a = 0; a < vsum_traits_of(p->term).operands; ++a) {
        if (padded) memset(s[a], 0, (size_t)(staged.count * pitch));
        for (int64_t i = 0; i < staged.count; ++i) {
          part.origin = vsum_step(p->along.origin, &p->across, line + i);
          vsum_read(p->loops, layout, a, part, ahead[a], p->dtype, s[a] + i * pitch);
          if (selects)
            vsum_read_mask(p->loops, layout, part, ahead[VSUM_MASK], s[VSUM_MASK] + i * room);
        }
      }
      const int64_t first = p->rows ? line : part.begin;
      if (selects) add_selected(p, &staged, s, first);
      if (!selects) add_lines(p, &staged, s[VSUM_X], first);
    }
  }
}

static void add_patch(const patch *p) {
  const vsum_layout *layout = p->layout;
  vsum_lines lines = {p->term, p->dtype, p->across.size, .length = p->along.end - p->along.begin,
                      .skips_nan = skips_nan_itself(p)};
  bool in_place = p->along.ndim == 1 && lines.length >= VSUM_WIDEST && !p->selects;
  for (int a = 0; a < (layout->operands == 2 ? 2 : 1); ++a) {
    in_place &= layout->dtypes[a] == p->dtype && p->along.dims->strides[a] == 1;
    lines.data[a] = vsum_element(layout, p->along.origin, a);
    lines.pitch[a] = p->across.strides[a] * vsum_format_of(layout->dtypes[a]).size;
    lines.ahead[a] = prefetch_distance(p, a);
  }
  if (!in_place) {
    add_staged(p, lines.ahead);
  } else if (p->sums.squares) {
    add_blocks(p, &lines);
  } else {
    add_lines(p, &lines, NULL, 0);
  }
}

/* Whether there are too few columns to fill a vector, but their lines follow on with no gap, as
 * those of points or pixels do. 32 lines of 3 columns are then read as one line of 96, into
 * estimates 0 to 95. Afterwards, estimates 3, 6, 9 and so on are added to estimate 0. */
bool vsum_joins_lines(const vsum_layout *layout, int64_t outputs) {
  const vsum_dim *kept = layout->kept.dims, *terms = layout->reduced.dims;
  bool joins = outputs > 1 && outputs < VSUM_WIDEST && terms->size >= 2 * VSUM_JOINED_LINES;
  for (int a = 0; a < layout->operands; ++a) {
    joins &= kept->strides[a] == 1 && terms->strides[a] == outputs;
  }
  return joins;
}

void vsum_estimate_terms(const vsum_plan *plan, const vsum_layout *layout, vsum_term term,
                         vsum_indices terms, int64_t outputs, vsum_adding adding, vsum_sums sums) {
  const vsum_dtype own = layout->dtypes[VSUM_X];
  const bool plain = adding == VSUM_PLAIN && vsum_is_f32_or_half(own) &&
                     (layout->masked || layout->dtypes[VSUM_Y] == own);
  const vsum_dtype wide = adding == VSUM_WRAPPING ? VSUM_I64 : VSUM_F64;
  const bool only_sums = term == VSUM_TERM_VALUE && !sums.squares && !sums.counts;
  patch p = {.loops = plan->loops,
             .layout = layout,
             .term = term,
             .dtype = plain ? own : wide,
             .selects = layout->masked || (layout->skips_nan && !only_sums),
             .sums = sums};
  vsum_dim kept = layout->kept.dims[0], run = terms.dims[0];
  kept.size = outputs;
  /* Runs too short to repay a loop each are gathered together, into one row for each output. */
  if (terms.ndim > 1 && outputs * (run.size + VSUM_GATHER_COST) < VSUM_CALL_COST) {
    p.rows = true;
    p.across = kept;
    for (p.along = terms; p.along.begin < terms.end; p.along.begin = p.along.end) {
      p.along.end = vsum_min(p.along.begin + VSUM_STAGE_BYTES / 2, terms.end);
      add_patch(&p);
    }
    return;
  }
  vsum_cursor cursor;
  vsum_seek(&cursor, terms);
  for (int64_t left = terms.end - terms.begin; left; left -= run.size) {
    run.size = vsum_run_length(&cursor, left);
    /* Lines follow memory, unless they would be too short for a vector, or to repay a copy. */
    const bool copied = p.selects || (run.strides[VSUM_X] != 1 && kept.strides[VSUM_X] != 1);
    const bool short_side = vsum_min(run.size, outputs) < (copied ? VSUM_GATHER_COST : VSUM_WIDEST);
    const bool joined = run.size >= VSUM_JOINED_LINES && vsum_joins_lines(layout, outputs);
    p.rows = !joined && (short_side ? run.size >= outputs : !plan->trace.by_columns);
    vsum_dim along = p.rows ? run : kept;
    p.across = p.rows ? kept : run;
    if (joined) {
      along.size *= VSUM_JOINED_LINES;
      p.across = (vsum_dim){run.size / VSUM_JOINED_LINES, {along.size, along.size, 0}};
      run.size -= run.size % VSUM_JOINED_LINES;
    }
    p.along = (vsum_indices){&along, 1, cursor.place, 0, along.size};
    add_patch(&p);
    vsum_advance(&cursor, run.size);
  }
}

bool vsum_write_short_columns(const vsum_strip *strip) {
  const vsum_plan *plan = strip->plan;
  const vsum_layout *layout = &plan->layout;
  const int64_t size = vsum_format_of(layout->dtypes[VSUM_X]).size;
  vsum_lines lines = {layout->term, layout->dtypes[VSUM_X], plan->terms, .length = strip->count};
  lines.data[VSUM_X] = vsum_element(layout, strip->place, VSUM_X);
  lines.pitch[VSUM_X] = layout->reduced.dims->strides[VSUM_X] * size;
  lines.ahead[VSUM_X] = strip->count * size; /* into the next strip */
  return plan->loops->write_columns(&lines, plan->job->result, vsum_output(plan, strip->place));
}
