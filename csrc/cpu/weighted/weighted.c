/* Adds each target's terms, a tile at a time. A *tile* is some neighbouring targets, in a strip of
 * the row's first dimension. */
#include "cpu/weighted/weighted.h"

#include <stdlib.h>

#include "core/exact_dot.h"
#include "cpu/loops/loops.h"
#include "cpu/plan/scratch.h"
#include "cpu/plan/threads.h"

enum {
  TILE_ROOM = 4096, /* doubles */
  MOST_TARGETS = TILE_ROOM / (VSUM_TAILS * VSUM_WIDEST),
  ADJACENT_LANES = 256,
  TAPS_AT_ONCE = 512,
  TAPS_AHEAD = 32,
  MOST_SPAN =
      64 /* a target's rows are read a few lanes at a time, and must stay cached meanwhile */
};

typedef struct tile {
  const vsum_member *member;
  const vsum_loops *loops;
  vsum_cells cells;
  int64_t first;                        /* target */
  int64_t offsets[VSUM_SCATTER_ARRAYS]; /* of its first lane, at the start of dim */
} tile;

static vsum_tap term_at(const vsum_member *member, int64_t place) {
  return member->list ? member->list[place] : vsum_term_at(&member->job->weighting, place);
}

/* The offset of an element of the tile in one of the arrays. */
static int64_t offset_in(const tile *t, int array, int64_t along, int64_t lane) {
  const vsum_scatter_job *scatter = &t->member->job->scatter;
  return t->offsets[array] + along * scatter->strides[array] +
         lane * scatter->row.dims[0].strides[array];
}

static vsum_taps rows_of(const tile *t, const char *data, int array) {
  const vsum_scatter_job *scatter = &t->member->job->scatter;
  return (vsum_taps){.data = data + t->offsets[array] * vsum_format_of(scatter->dtype).size,
                     .dtype = scatter->dtype,
                     .step = scatter->strides[array],
                     .stride = scatter->row.dims[0].strides[array]};
}

/* Each round takes whole targets, and perhaps the start of one more. */
static void add_terms(const tile *t) {
  const vsum_member *member = t->member;
  vsum_tap taps[TAPS_AT_ONCE + TAPS_AHEAD];
  vsum_span spans[MOST_TARGETS];
  vsum_taps rows = rows_of(t, member->job->scatter.source, VSUM_SCATTER_SOURCE);
  rows.spans = spans;
  rows.taps = taps;
  rows.ahead = llabs(rows.step) > llabs(rows.stride) ? TAPS_AHEAD : 0;
  const int64_t last = vsum_bound_of(member, member->job->scatter.targets) - 1;
  const vsum_weighting weighting = member->job->weighting;
  vsum_cells cells = t->cells;
  for (int64_t k = 0, place = vsum_bound_of(member, t->first); k < t->cells.targets;) {
    int64_t count = 0;
    cells.sums = t->cells.sums + k * vsum_cell_size(&cells);
    for (cells.targets = 0; k < t->cells.targets; ++k) {
      const int64_t left = vsum_bound_of(member, t->first + k + 1) - place - count;
      const int64_t taken = vsum_clamp(vsum_clamp(left, 0, MOST_SPAN), 0, TAPS_AT_ONCE - count);
      spans[cells.targets++] = (vsum_span){count, (int32_t)taken, 1};
      count += taken;
      if (taken < left) break;
    }
    if (!count) continue;
    const int64_t known = vsum_clamp(last + 1 - place, count, count + rows.ahead);
    if (member->list) memcpy(taps, member->list + place, (size_t)known * sizeof *taps);
    for (int64_t i = 0; i < known && !member->list; ++i)
      taps[i] = vsum_term_at(&weighting, place + i);
    for (int64_t i = known; i < count + rows.ahead; ++i) taps[i] = taps[0];
    t->loops->add_taps(&rows, &cells);
    place += count;
  }
}

static void redo(const void *owner, int64_t k, int64_t lane, char *out) {
  const tile *t = owner;
  const vsum_weighted_job *job = t->member->job;
  const vsum_dtype dtype = job->scatter.dtype;
  const int64_t begin = vsum_bound_of(t->member, t->first + k),
                end = vsum_bound_of(t->member, t->first + k + 1);
  vsum_exact_dot sum = {0};
  for (int64_t place = begin; place < end; ++place) {
    const vsum_tap term = term_at(t->member, place);
    vsum_dot_add(&sum,
                 vsum_double_at(job->scatter.source,
                                offset_in(t, VSUM_SCATTER_SOURCE, term.source, lane), dtype),
                 term.weight);
  }
  if (vsum_adds_x(&job->weighting))
    vsum_dot_add(
        &sum,
        vsum_double_at(job->scatter.x, offset_in(t, VSUM_SCATTER_X, t->first + k, lane), dtype), 1);
  vsum_round_dot(&sum,
                 vsum_weighted_result(&job->weighting, job->weighting.averages, dtype, end - begin),
                 out);
}

static void copy_target(const tile *t, int64_t target) {
  const vsum_weighted_job *job = t->member->job;
  const int size = vsum_format_of(job->scatter.dtype).size;
  for (int64_t lane = 0; lane < t->cells.lanes; ++lane) {
    const char *x = job->scatter.x + offset_in(t, VSUM_SCATTER_X, target, lane) * size;
    vsum_store_bits(job->weighting.has_x ? vsum_load_bits(x, size) : 0,
                    job->scatter.out + offset_in(t, VSUM_SCATTER_OUT, target, lane) * size, size);
  }
}

static void write_tile(const tile *t) {
  const vsum_weighted_job *job = t->member->job;
  const vsum_scatter_job *scatter = &job->scatter;
  vsum_round_up(true);
  if (vsum_adds_x(&job->weighting)) {
    vsum_taps x = rows_of(t, scatter->x, VSUM_SCATTER_X);
    x.spans = &(vsum_span){0, 1, 1};
    const vsum_tap first = {1, t->first};
    x.taps = &first;
    x.shared = x.fresh = true;
    x.shift = x.step;
    t->loops->add_taps(&x, &t->cells);
  } else {
    memset(t->cells.sums, 0,
           (size_t)(t->cells.targets * vsum_cell_size(&t->cells)) * sizeof(double));
  }
  add_terms(t);
  vsum_round_up(false);

  int64_t divisors[MOST_TARGETS];
  for (int64_t k = 0; k < t->cells.targets; ++k) {
    const int64_t terms =
        vsum_bound_of(t->member, t->first + k + 1) - vsum_bound_of(t->member, t->first + k);
    const bool averages = terms && job->weighting.averages;
    divisors[k] =
        averages ? vsum_weighted_result(&job->weighting, true, scatter->dtype, terms).divisor : 1;
    if (terms || (!job->weighting.has_x && t->cells.lanes >= VSUM_WIDEST))
      continue; /* a vector of zeros is quicker */
    divisors[k] = 0;
    if (!scatter->in_place) copy_target(t, t->first + k);
  }
  char *out = scatter->out +
              offset_in(t, VSUM_SCATTER_OUT, t->first, 0) * vsum_format_of(scatter->dtype).size;
  t->loops->round_cells(
      &t->cells,
      &(vsum_cell_outputs){divisors, out, scatter->dtype, scatter->strides[VSUM_SCATTER_OUT],
                           scatter->row.dims[0].strides[VSUM_SCATTER_OUT], redo, t});
}

typedef struct shared_member {
  vsum_member member;
  _Atomic int64_t next_ticket;
} shared_member;

/* Targets differ in their terms, so threads take turns at tiles. */
static void take_tiles(vsum_parts *parts, int32_t part) {
  (void)part;
  shared_member *shared = parts->work;
  const vsum_scatter_job *scatter = &shared->member.job->scatter;
  const vsum_scatter_dim *row = scatter->row.dims;
  _Alignas(64) double room[TILE_ROOM];
  const int64_t lanes = vsum_clamp(
      row->size, 1, row->strides[VSUM_SCATTER_SOURCE] == 1 ? ADJACENT_LANES : VSUM_WIDEST);
  const int64_t in_run = (row->size + lanes - 1) / lanes,
                strips = scatter->row.count / row->size * in_run;
  const int64_t most = vsum_cells_in(room, TILE_ROOM, lanes, scatter->dtype).targets;
  const int64_t tiles = (scatter->targets + most - 1) / most;
  for (int64_t ticket = shared->next_ticket++; ticket < tiles * strips;
       ticket = shared->next_ticket++) {
    const int64_t strip = ticket / tiles, lane = strip % in_run * lanes;
    tile t = {
        &shared->member,
        vsum_current_loops(),
        vsum_cells_in(room, TILE_ROOM, vsum_clamp(row->size - lane, 1, lanes), scatter->dtype),
        ticket % tiles * most,
        {0}};
    t.cells.targets = vsum_clamp(scatter->targets - t.first, 0, most);
    for (int a = 0; a < VSUM_SCATTER_ARRAYS; ++a)
      t.offsets[a] = shared->member.offsets[a] + lane * row->strides[a];
    vsum_add_offsets(&scatter->row, 1, strip / in_run, t.offsets);
    if (!vsum_write_scalars(t.member, t.first, t.cells.targets, room)) write_tile(&t);
  }
}

typedef struct members {
  const vsum_weighted_job *job;
  const vsum_threads *threads; /* that share each member; may be null */
  char *memory;                /* for each part's list */
  size_t list_size;
} members;

static int32_t parts_for(const vsum_scatter_job *scatter, int64_t count,
                         const vsum_threads *threads) {
  const int64_t rows = vsum_clamp(count * (scatter->sources + scatter->targets), 0, INT32_MAX);
  return vsum_parts_for(threads, rows * vsum_clamp(scatter->row.count, VSUM_WIDEST, INT32_MAX));
}

static void write_member(const members *all, int32_t part, vsum_member member) {
  const vsum_scatter_job *scatter = &member.job->scatter;
  vsum_add_offsets(&scatter->batch, 0, member.number, member.offsets);
  if (all->list_size) {
    char *memory = all->memory + (size_t)part * all->list_size;
    if (!member.job->kind.axes && vsum_scalars_size(scatter->targets) <= all->list_size &&
        vsum_write_scalars(&member, 0, scatter->targets, memory))
      return;
    member.list = (vsum_tap *)memory;
    member.bounds = (int64_t *)(member.list + scatter->sources);
    vsum_list_terms(&member);
  }
  vsum_run_parts(all->threads, parts_for(scatter, 1, all->threads), take_tiles,
                 &(shared_member){.member = member});
}

static void do_share_of_members(vsum_parts *parts, int32_t part) {
  const members *all = parts->work;
  const int64_t count = all->job->scatter.batch.count;
  const int64_t end = vsum_share(count, 1, part + 1, parts->count);
  for (int64_t m = vsum_share(count, 1, part, parts->count); m < end; ++m)
    write_member(all, part, (vsum_member){.job = all->job, .number = m});
}

static int64_t strips_of(const vsum_scatter_job *scatter) {
  return (scatter->row.count + VSUM_PAIRED_CHANNELS - 1) / VSUM_PAIRED_CHANNELS;
}

/* A few channels of an image at a time. If they leave a doubt, they become a job of their own. */
static void do_share_of_strips(vsum_parts *parts, int32_t part) {
  const members *all = parts->work;
  const int64_t strips = strips_of(&all->job->scatter);
  const int64_t count = all->job->scatter.batch.count * strips;
  const int64_t end = vsum_share(count, 1, part + 1, parts->count);
  for (int64_t i = vsum_share(count, 1, part, parts->count); i < end; ++i) {
    const int64_t first = i % strips * VSUM_PAIRED_CHANNELS;
    char *memory = all->memory + (size_t)part * all->list_size;
    if (vsum_add_samples_in_pairs(all->job, i / strips, first, memory)) continue;
    vsum_weighted_job strip = *all->job;
    vsum_scatter_dims *row = &strip.scatter.row;
    vsum_member member = {.job = &strip, .number = i / strips};
    vsum_add_offsets(row, 0, first, member.offsets);
    row->count = row->dims->size = vsum_clamp(row->count - first, 1, VSUM_PAIRED_CHANNELS);
    write_member(all, part, member);
  }
}

vsum_status vsum_weighted_on_cpu(const vsum_weighted_job *job, const vsum_memory *memory,
                                 const vsum_threads *threads) {
  const vsum_scatter_job *scatter = &job->scatter;
  if (!scatter->targets) return VSUM_OK;
  if (!vsum_are_terms_in_range(job, threads)) return VSUM_ERROR_INDEX;
  /* Each thread takes whole members, unless a few wide ones would leave threads idle. */
  const int32_t worth = parts_for(scatter, scatter->batch.count, threads);
  const bool shares = scatter->batch.count == 1 ||
                      (scatter->batch.count < worth / 2 && scatter->row.count > VSUM_WIDEST);
  int32_t parts = shares ? 1 : (int32_t)vsum_clamp(scatter->batch.count, 1, worth);
  members all = {job, shares ? threads : NULL, NULL, 0};
  if (!job->weighting.offsets.dtype)
    all.list_size = (size_t)(scatter->sources + scatter->targets / 2 + 2) * sizeof(vsum_tap);
  const bool in_pairs =
      job->kind.axes && scatter->dtype != VSUM_F64 && scatter->sources >= scatter->targets;
  if (in_pairs) {
    if (all.list_size < vsum_paired_size(job)) all.list_size = vsum_paired_size(job);
    all.list_size = all.list_size / 64 * 64 + 64;
    all.threads = NULL;
    /* An image is shared by as many threads as the memory of its tensors has lists for. */
    const int64_t bytes = (2 * scatter->targets + job->sampling.grid.samples) * scatter->row.count *
                          vsum_format_of(scatter->dtype).size;
    const int64_t lists = vsum_clamp(bytes / (int64_t)all.list_size, 1, strips_of(scatter));
    parts = (int32_t)vsum_clamp(scatter->batch.count * lists, 1, worth);
  }
  if (all.list_size) {
    all.memory = vsum_dense_scratch(memory, (size_t)parts * all.list_size);
    if (!all.memory) return VSUM_ERROR_MEMORY;
  }
  vsum_run_parts(threads, parts, in_pairs ? do_share_of_strips : do_share_of_members, &all);
  return VSUM_OK;
}
