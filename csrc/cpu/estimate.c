/* Cuts a tile's terms into the blocks that the estimating loops take. */
#include "cpu/gather.h"
#include "cpu/plan.h"
#include "cpu/team.h"

enum {
  COPIES = 32,          /* lines of a narrow tile that are read as one */
  STAGE = 1024,         /* doubles of each operand that are converted at a time */
  STAGED_LENGTH = 128,  /* of a line, if there are enough lines to fill the stage */
  LONGEST_RUN = 1 << 16 /* keeps a plain row's error far below the last bit of an fp32 result */
};

static_assert((COPIES + 1) * VSUM_WIDEST <= VSUM_TILE, "the estimates have room for copies");

/* One pass over a tile. */
typedef struct pass {
  const vsum_tile *tile;
  const vsum_loops *loops;
  bool precise;
  vsum_estimates *estimates;
} pass;

/* Outputs by terms, along the first kept and the first reduced dimension, seen as lines. */
typedef struct patch {
  const vsum_layout *layout;
  vsum_place place;
  bool rows;              /* each line is of one output; or else it has one term of each */
  vsum_dim along, across; /* within a line, and from one to the next */
  int64_t first;          /* the estimate that the first output is added to */
} patch;

/* To the same place in a later line, or, if lines are long or few, further along this one. */
static int64_t prefetch_distance(const patch *p, int operand, int size) {
  const int64_t bytes = p->along.size * size;
  int64_t lines = VSUM_PREFETCH_BYTES / bytes;
  if (!p->rows) lines = (lines / 2 / VSUM_LINES_AT_ONCE + 1) * VSUM_LINES_AT_ONCE;
  const bool further = !lines || lines >= p->across.size;
  if (further)
    return p->rows || p->across.strides[operand] == p->along.size ? VSUM_PREFETCH_BYTES : bytes;
  return lines * p->across.strides[operand] * size;
}

static bool add_in_place(const pass *work, const patch *p, vsum_estimates *estimates) {
  const vsum_plan *plan = work->tile->plan;
  const vsum_layout *layout = p->layout;
  const vsum_dtype dtype = layout->dtypes[VSUM_X];
  if (p->along.size < VSUM_WIDEST || layout->dtypes[VSUM_Y] != dtype ||
      !(dtype == VSUM_F64 || (vsum_is_f32_or_half(dtype) && !work->precise))) {
    return false;
  }
  const int size = vsum_format_of(dtype).size;
  vsum_block block = {plan->term, dtype, p->across.size, p->along.size, {0}, {0}, {0}};
  for (int a = 0; a < 2; ++a) {
    block.data[a] = layout->data[a] + p->place.offsets[a] * size;
    if (a == layout->operands) break;
    if (p->along.strides[a] != 1) return false;
    block.pitch[a] = p->across.strides[a] * size;
    block.ahead[a] = prefetch_distance(p, a, size);
  }
  (p->rows ? work->loops->add_rows : work->loops->add_columns)(&block, estimates, p->first);
  return true;
}

static void stage_line(const pass *work, const patch *p, vsum_place place, int operand,
                       int64_t count, double *values) {
  const vsum_layout *layout = p->layout;
  const vsum_dtype dtype = layout->dtypes[operand];
  const int size = vsum_format_of(dtype).size;
  const char *elements = layout->data[operand] + place.offsets[operand] * size;
  if (p->along.strides[operand] == 1) {
    work->loops->widen(elements, dtype, count, prefetch_distance(p, operand, size), values);
  } else {
    char *room = vsum_room_to_widen(values, count, size);
    vsum_gather(room, elements, p->along.strides[operand], count, size);
    if (dtype != VSUM_F64) work->loops->widen(room, dtype, count, 0, values);
  }
  vsum_pad(values, count, VSUM_WIDEST);
}

/* For any types and strides: converts a piece at a time to adjacent doubles. */
static void add_staged(const pass *work, const patch *p, vsum_estimates *estimates) {
  _Alignas(64) double values[2][STAGE];
  const vsum_plan *plan = work->tile->plan;
  const int64_t piece =
      p->rows && (p->across.size == 1 || p->along.strides[VSUM_X] == 1) ? STAGE : STAGED_LENGTH;
  const int64_t pitch =
      (vsum_min(p->along.size, piece) + VSUM_WIDEST - 1) / VSUM_WIDEST * VSUM_WIDEST;
  const int64_t most_lines = STAGE / pitch;
  for (int64_t line = 0; line < p->across.size; line += most_lines) {
    for (int64_t start = 0; start < p->along.size; start += pitch) {
      const int64_t count = vsum_min(p->along.size - start, pitch);
      const int64_t bytes = pitch * (int64_t)sizeof(double);
      const vsum_block block = {plan->term,
                                VSUM_F64,
                                vsum_min(p->across.size - line, most_lines),
                                count < VSUM_WIDEST ? VSUM_WIDEST : count,
                                {(char *)values[VSUM_X], (char *)values[VSUM_Y]},
                                {bytes, bytes},
                                {0, 0}};
      for (int64_t i = 0; i < block.lines; ++i) {
        const vsum_place place =
            vsum_step(vsum_step(p->place, &p->along, start), &p->across, line + i);
        for (int a = 0; a < p->layout->operands; ++a) {
          stage_line(work, p, place, a, count, values[a] + i * pitch);
        }
      }
      if (p->rows) work->loops->add_rows(&block, estimates, p->first + line);
      if (!p->rows) work->loops->add_columns(&block, estimates, p->first + start);
    }
  }
}

/* Columns too few for a vector, as of points or pixels, often fill their lines. COPIES lines then
 * make one, with that many estimates for each output. They follow the tile's own vector. */
static bool has_copies(const vsum_tile *tile) {
  const vsum_layout *layout = &tile->plan->layout;
  const vsum_dim *outputs = layout->kept.dims, *terms = layout->reduced.dims;
  bool fills = tile->count > 1 && tile->count < VSUM_WIDEST && terms->size >= 2 * COPIES;
  for (int a = 0; a < layout->operands; ++a) {
    fills &= outputs->strides[a] == 1 && terms->strides[a] == tile->count;
  }
  return fills;
}

static void add_terms(const pass *work, const vsum_terms *share, vsum_estimates *estimates) {
  const vsum_layout *layout = share->layout;
  vsum_dim outputs = layout->kept.dims[0], terms = layout->reduced.dims[0];
  outputs.size = work->tile->count;
  vsum_cursor cursor;
  vsum_seek(&cursor, &layout->reduced, share->place, share->begin);
  for (int64_t left = share->end - share->begin; left; left -= terms.size) {
    terms.size = vsum_run_length(&cursor, vsum_min(left, LONGEST_RUN));
    /* Lines follow memory, unless they would be too short for a vector. */
    const bool short_side = vsum_min(terms.size, outputs.size) < VSUM_WIDEST;
    const bool rows = short_side ? terms.size >= outputs.size : !vsum_is_by_columns(layout);
    patch p = {layout, cursor.place, rows, rows ? terms : outputs, rows ? outputs : terms, 0};
    if (terms.size >= COPIES && has_copies(work->tile)) {
      const int64_t length = COPIES * outputs.size;
      p = (patch){layout,
                  cursor.place,
                  false,
                  {length, {1, 1, 0}},
                  {terms.size / COPIES, {length, length, 0}},
                  VSUM_WIDEST};
      terms.size -= terms.size % COPIES;
    }
    if (!add_in_place(work, &p, estimates)) add_staged(work, &p, estimates);
    vsum_advance(&cursor, terms.size);
  }
}

static void estimate_share(const pass *work, int32_t part, int32_t parts,
                           vsum_estimates *estimates) {
  const int64_t count = work->tile->count, copies = has_copies(work->tile) ? COPIES : 0;
  work->loops->clear(estimates, copies ? VSUM_WIDEST + copies * count : count);
  for (int64_t member = 0; member < work->tile->plan->job->layouts; ++member) {
    vsum_layout room;
    vsum_terms share;
    vsum_share_member(work->tile, count, member, part, parts, &room, &share);
    if (share.begin < share.end) add_terms(work, &share, estimates);
  }
  for (int64_t i = 0; i < copies; ++i)
    work->loops->merge(estimates, estimates, VSUM_WIDEST + i * count, count);
}

static void add_share_of_terms(vsum_team *team, int32_t part) {
  const pass *work = team->work;
  vsum_estimates mine;
  estimate_share(work, part, team->parts, &mine);
  vsum_lock(team);
  work->loops->merge(work->estimates, &mine, 0, work->tile->count);
  vsum_unlock(team);
}

static int64_t run_pass(const vsum_tile *tile, bool precise, int16_t *unsure) {
  const vsum_plan *plan = tile->plan;
  vsum_estimates estimates;
  pass work = {tile, vsum_current_path()->loops, precise, &estimates};

  const int32_t parts = vsum_parts_for(tile->threads, tile->count * plan->terms);
  if (parts == 1) {
    estimate_share(&work, 0, 1, &estimates);
  } else {
    work.loops->clear(&estimates, tile->count);
    vsum_run_team(tile->threads, parts, add_share_of_terms, &work);
  }
  const vsum_verdicts verdicts = {plan->job->result,
                                  plan->times,
                                  plan->precision,
                                  vsum_output(plan, tile->place),
                                  plan->layout.kept.dims[0].strides[VSUM_OUT],
                                  unsure};
  return work.loops->certify(&estimates, tile->count, &verdicts);
}

int64_t vsum_estimate_tile(const vsum_tile *tile, int16_t unsure[VSUM_TILE]) {
  const vsum_plan *plan = tile->plan;
  const bool precise = plan->job->result.dtype == VSUM_F64;
  const int64_t count = run_pass(tile, precise, unsure);
  /* Exact totals are slow for columns and short rows. If many need one, try more precision first.
   */
  const bool slow = vsum_is_by_columns(&plan->layout) || plan->terms < STAGE;
  const bool again = !precise && vsum_is_f32_or_half(plan->layout.dtypes[VSUM_X]) && slow &&
                     count > tile->count / 8;
  return again ? run_pass(tile, true, unsure) : count;
}
