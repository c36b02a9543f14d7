/* How the threads of a first pass share its outputs, and step through their terms. */
#include "cuda/plan/groups/groups.h"

/* What each choice below depends on. */
typedef struct pass {
  const vsum_setting *setting;
  const vsum_layout *layout;
  const vsum_first_kernel *kernel;
  int size; /* of x's elements */
} pass;

static vsum_line line_for(const vsum_layout *layout, const vsum_dims *reduced, int parts,
                          const vsum_sharing *sharing) {
  vsum_line line = {
      .count = (int)reduced->count, .parts = parts, .steps_per_turn = (int)sharing->splits * parts};
  for (int a = 0; a < layout->operands; ++a) {
    line.stride.of[a] = reduced->dims[0].strides[a];
    line.step.of[a] = line.stride.of[a] * (1 << sharing->teams.bits);
    line.turn.of[a] = line.step.of[a] * line.steps_per_turn;
  }
  return line;
}

/* Sets the rows for each team: as many as fit, unless that leaves too few blocks. Returns the
 * teams' bits. A block has a multiple of 8 rows, so each starts on a 16-byte boundary. */
static int pack_rows(const vsum_setting *setting, const vsum_layout *layout, int *rows) {
  static_assert(kMostPackedAlignedBytes <= kMostPackedRaggedBytes &&
                    kMostPackedRaggedBytes <= kPackedBytesPerThread * kWarp,
                "a team is at most a warp");
  const int64_t outputs = layout->kept.count, terms = layout->reduced.count;
  const int64_t row_bytes = terms * size_of(layout->dtypes[VSUM_X]);
  const int64_t spread = least_of(least_of(busy_threads(setting) / outputs, terms / 4), kWarp);
  const int bits = bits_for(most_of(divide_up(row_bytes, kPackedBytesPerThread), spread));
  *rows = (int)clamp((outputs << bits) / busy_threads(setting), 1,
                     (kPackedBytesPerThread << bits) / row_bytes);
  return bits;
}

vsum_sharing vsum_share_few_terms(const vsum_setting *setting, const vsum_layout *layout,
                                  const vsum_first_kernel *kernel, vsum_groups *groups,
                                  int *packed_rows) {
  *packed_rows = 1;
  const int bits = kernel->mode == kPackedRows ? pack_rows(setting, layout, packed_rows) : 0;
  const int outputs = (kThreads >> bits) * kernel->outputs * *packed_rows;
  const vsum_sharing sharing = {{0, bits, bits}, divide_up(layout->kept.count, outputs), 1, 1};
  groups->line = line_for(layout, &layout->reduced, kernel->steps, &sharing);
  return sharing;
}

/* Makes the first dimension count vectors. */
static void count_vectors(const vsum_first_kernel *kernel, vsum_dims *reduced) {
  vsum_dim *row = &reduced->dims[0];
  const int64_t vectors = (row->size - kernel->ends.count) / kernel->per_load;
  reduced->count = reduced->count / row->size * vectors;
  row->size = vectors;
  for (int a = 0; a < VSUM_ARRAYS; ++a) row->strides[a] *= kernel->per_load;
}

/* Adjusts `wants` for rows of these vectors, and returns how many a thread loads at once.
 *
 * Short blocks read memory in order and end together, so a member takes one slot. Adding in
 * fp32, and counting, have too few instructions to spare for that. Teams are powers of two, so a
 * row of 600 vectors gets a team of 128, whose members make 5 loads or 4. */
static int loads_for_rows(const pass *p, const vsum_dims *reduced, vsum_wants *wants) {
  const vsum_layout *layout = p->layout;
  const int steps = p->kernel->steps, few = (int)least_of(steps, kFewRowLoads);
  const int64_t vectors = reduced->dims[0].size;
  const bool in_fp32 = p->kernel->adder == kInFp32, counted = is_counted(layout);
  /* Where memory is slow beside the SMs, fewer bytes in flight are faster, and worth more threads.
   */
  const bool gentle = p->setting->card.kib_per_sm <= kMostGentleKibPerSm && !in_fp32 && !counted;
  const bool plenty =
      layout->kept.count * reduced->count >= kLeastLoadsForLongSlots * busy_threads(p->setting);
  if (reduced->ndim > 1) return plenty && !(gentle && p->size <= 4) ? steps : few;

  if (plenty && in_fp32) wants->slots_per_thread = kFp32RowSlotsPerThread;
  if (plenty && counted)
    wants->slots_per_thread = kCountedRowSlotsPerThread * (p->size <= 2 ? 2 : 1);
  /* Splits would need a second launch, so rows that fill the card anyway may run longer. */
  const bool unsplit =
      2 * layout->kept.count >= 3 * wants->wave && vectors <= kMostTurnsUnsplit * kThreads * steps;
  wants->turns_per_split = unsplit ? 0 : wants->slots_per_thread;
  const int line_bits = bits_for(least_of(gentle && vectors > kShortRowVectors ? 8 : 4, vectors));
  wants->least_team_bits = (int)most_of(wants->least_team_bits, line_bits);
  if (!plenty) return few;
  const bool light = gentle && p->size <= 4 && layout->operands == 1 && !p->kernel->ends.count &&
                     vectors <= kMostLightRowLoads * kThreads;
  return light ? (int)least_of(steps, kMostLightRowLoads) : steps;
}

/* One block joins a group's splits, so they are kept few, unless the card would be left idle. */
static vsum_sharing share(const pass *p, vsum_wants wants) {
  vsum_sharing sharing = vsum_share(p->setting, p->layout, wants);
  if (sharing.splits == 1) return sharing;
  const int64_t outputs = (kThreads >> sharing.teams.bits) * p->kernel->outputs;
  const int64_t busy_blocks = least_of(wants.wave, p->setting->card.sms * kLeastBlocksPerSm);
  const int64_t to_join =
      most_of(kMostPartialsToJoin / outputs, divide_up(busy_blocks, sharing.groups));
  const int64_t to_store = kScratchPerKernel / (sharing.groups * outputs * p->kernel->sum_size);
  sharing.splits = clamp(sharing.splits, 1, least_of(to_join, to_store));
  return sharing;
}

static int usual_strip_bits(const pass *p) {
  const vsum_layout *layout = p->layout;
  const int64_t row_bytes = layout->kept.dims[0].size * p->size;
  /* A strip that does not start on a line shares one with its neighbour, which may have to be read
   * twice. */
  const bool ragged = ((uintptr_t)layout->data[VSUM_X] |
                       (uintptr_t)(layout->reduced.dims[0].strides[VSUM_X] * p->size)) %
                      64;
  const int strip_bytes = row_bytes <= kFewColumnBytes ? kStripBytes / 2
                          : ragged                     ? 4 * kStripBytes
                                                       : kStripBytes;
  return bits_for(least_of(strip_bytes / (p->kernel->outputs * p->size), 2 * kWarp));
}

/* Blocks that read columns run long, so a last wave of only a few would leave memory idle. */
static bool ends_well(const vsum_sharing *sharing, int64_t wave) {
  const int64_t last_wave = (sharing->groups * sharing->splits - 1) % wave + 1;
  return sharing->turns <= kLeastTurnsToSplit * sharing->splits ||
         100 * last_wave >= kLeastLastWavePercent * wave;
}

/* A wider or a narrower strip than the usual one changes the number of blocks. */
static vsum_sharing share_in_strips(const pass *p, vsum_wants wants) {
  wants.strip_bits = usual_strip_bits(p);
  const vsum_sharing usual = share(p, wants);
  if (ends_well(&usual, wants.wave)) return usual;
  ++wants.strip_bits;
  const vsum_sharing wider = share(p, wants);
  if (ends_well(&wider, wants.wave)) return wider;
  wants.strip_bits -= 2;
  const vsum_sharing narrower = share(p, wants);
  return ends_well(&narrower, wants.wave) ? narrower : usual;
}

/* Whether the last block waits longer for the splits' sums than each block did for its terms. */
static bool has_long_join(const pass *p, const vsum_sharing *sharing) {
  const int64_t at_once = vsum_splits_joined_at_once(p->kernel->outputs, p->kernel->sum_size)
                          << sharing->teams.bits;
  return divide_up(sharing->splits, at_once) > divide_up(sharing->turns, sharing->splits);
}

/* That happens in a task of middling size. A narrower strip has fewer splits, and more threads to
 * join them. */
static vsum_sharing shorten_join(const pass *p, vsum_wants wants, vsum_sharing sharing) {
  if (p->setting->forced_blocks || sharing.splits == 1) return sharing;
  while (has_long_join(p, &sharing) &&
         (p->kernel->outputs * p->size << sharing.teams.first_bit) > kStripBytes / 2) {
    wants.strip_bits = sharing.teams.first_bit - 1;
    sharing = share(p, wants);
  }
  while (sharing.splits > 1 && has_long_join(p, &sharing))
    sharing.splits -= divide_up(sharing.splits, 8);
  return sharing;
}

vsum_sharing vsum_share_by_teams(const vsum_setting *setting, const vsum_layout *layout,
                                 const vsum_first_kernel *kernel, vsum_groups *groups) {
  const pass p = {setting, layout, kernel, size_of(layout->dtypes[VSUM_X])};
  vsum_wants wants = {.outputs_per_place = kernel->outputs,
                      .slots_per_thread = 1,
                      .least_team_bits = bits_for(divide_up(kernel->ends.count, kEndsPerThread)),
                      .wave = kernel->wave,
                      .turns_per_split = kTurnsPerSplit};
  vsum_dims reduced;
  vsum_copy_dims(&layout->reduced, &reduced);
  int parts = kernel->steps;
  if (kernel->mode == kRows) {
    count_vectors(kernel, &reduced);
    parts = loads_for_rows(&p, &reduced, &wants);
  }
  /* A line's indices, and those of a turn past its end, fit an int. */
  const bool is_line = reduced.ndim == 1 && reduced.count <= 1 << 30;
  if (!is_line) {
    groups->reduced =
        vsum_make_folded_walk(&reduced, vsum_best_fold(&reduced, parts), &groups->axes);
  }
  wants.slots = is_line ? divide_up(reduced.count, parts) : (int64_t)groups->reduced.slots;

  vsum_sharing sharing;
  if (vsum_lies_across(layout)) {
    const bool long_join = kernel->adder == kInFp32 || layout->term == VSUM_TERM_MOMENTS;
    wants.slots_per_thread = long_join ? kFp32ColumnSlotsPerThread : kColumnSlotsPerThread;
    wants.turns_per_split = 0;
    sharing = shorten_join(&p, wants, share_in_strips(&p, wants));
  } else {
    sharing = share(&p, wants);
  }
  groups->line = is_line ? line_for(layout, &reduced, parts, &sharing)
                         : (vsum_line){.step = groups->reduced.step};
  return sharing;
}
