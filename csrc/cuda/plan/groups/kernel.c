/* Chooses the first pass's kernel: how it reads a layout, what it adds in, and how much at once. */
#include "cuda/plan/groups/groups.h"

static bool has_at_most(const vsum_layout *layout, int terms) {
  return layout->reduced.ndim == 1 && layout->reduced.count <= terms;
}

static vsum_mode mode_for_scalars(const vsum_layout *layout) {
  static_assert(kMostShortTerms <= 2 * kShortSteps, "the kernel reads two slots");
  return has_at_most(layout, kMostShortTerms) ? kShortScalars : kScalars;
}

/* The operand's address, in elements. */
static uintptr_t index_of(const vsum_layout *layout, int operand) {
  return (uintptr_t)layout->data[operand] >> bits_for(size_of(layout->dtypes[operand]));
}

/* The operand that is loaded in vectors beside x, along the first of these dimensions; or else x
 * again. A mask that is the same all along it is read a byte at a time, and so may lie anywhere. */
static int second_operand(const vsum_layout *layout, const vsum_dims *along) {
  return layout->masked && !along->dims[0].strides[VSUM_MASK] ? VSUM_X : layout->operands - 1;
}

static bool is_contiguous(const vsum_layout *layout, const vsum_dims *along) {
  const int64_t *strides = along->dims[0].strides;
  return strides[VSUM_X] == 1 && strides[second_operand(layout, along)] == 1;
}

/* The bits that any stride of operand a has, in these dimensions from `first` on. */
static uint64_t bits_of_strides(const vsum_dims *dims, int first, int a) {
  uint64_t bits = 0;
  for (int d = first; d < dims->ndim && dims->count > 1; ++d)
    bits |= (uint64_t)dims->dims[d].strides[a];
  return bits;
}

/* Whether the first of the dimensions `along` is all aligned loads of `count` elements. */
static bool has_loads_along(const vsum_layout *layout, const vsum_dims *along,
                            const vsum_dims *other, int count) {
  const int operands[] = {VSUM_X, second_operand(layout, along)};
  uint64_t multiples = (uint64_t)along->dims[0].size; /* each that is ORed in must be one */
  for (int i = 0; i < 2; ++i) {
    const int a = operands[i];
    multiples |= index_of(layout, a) | bits_of_strides(along, 1, a) | bits_of_strides(other, 0, a);
  }
  return is_contiguous(layout, along) && multiples % (uint64_t)count == 0;
}

/* Whether each row of x is as far from a vector's boundary as its row of y. */
static bool rows_line_up(const vsum_layout *layout, int per_vector) {
  const int y = second_operand(layout, &layout->reduced);
  uint64_t gaps = index_of(layout, VSUM_X) - index_of(layout, y);
  for (int d = 0; d < layout->kept.ndim && layout->kept.count > 1; ++d) {
    const int64_t *strides = layout->kept.dims[d].strides;
    gaps |= (uint64_t)(strides[VSUM_X] - strides[y]);
  }
  return gaps % (uint64_t)per_vector == 0;
}

/* For elements that can be loaded in vectors. Sets *ends if the mode is kRows, and they are ragged.
 */
static vsum_mode mode_for_vectors(const vsum_setting *setting, const vsum_layout *layout,
                                  int per_vector, vsum_row_ends *ends) {
  const vsum_dims *kept = &layout->kept, *reduced = &layout->reduced;
  const bool counted = is_counted(layout);
  if (!reduced->count || (counted && has_at_most(layout, kMostShortTerms)))
    return mode_for_scalars(layout);
  /* Short columns and packed rows take one operand, with nothing to count. */
  const bool plain = layout->operands == 1 && !counted;
  /* With more terms, a thread takes them all only if that leaves threads enough. */
  const bool many = kept->count / per_vector >= busy_threads(setting);
  if (plain && has_at_most(layout, many ? kMostShortColumnTerms : kMostShortTerms) &&
      has_loads_along(layout, kept, reduced, per_vector)) {
    return kShortColumns;
  }
  if (has_loads_along(layout, kept, reduced, (int)least_of(per_vector, kMostTeamOutputs)))
    return kColumns;
  if (has_at_most(layout, kMostShortTerms - 1)) return kShortScalars;

  const bool aligned = has_loads_along(layout, reduced, kept, per_vector);
  const bool rows = reduced->ndim == 1 && is_contiguous(layout, reduced);
  const bool back_to_back = kept->ndim == 1 && kept->dims[0].strides[VSUM_X] == reduced->count;
  if (rows && plain && back_to_back && (uintptr_t)layout->data[VSUM_X] % kVectorBytes == 0 &&
      reduced->count * size_of(layout->dtypes[VSUM_X]) <=
          (aligned ? kMostPackedAlignedBytes : kMostPackedRaggedBytes)) {
    return kPackedRows;
  }
  if (aligned) return kRows;
  if (!rows || reduced->count < kLeastRaggedVectors * per_vector ||
      !rows_line_up(layout, per_vector)) {
    return mode_for_scalars(layout);
  }
  /* Rows of 1,001 floats have up to 3 before their first boundary, so all have 249 whole vectors.
   */
  const int64_t body = (reduced->count - (per_vector - 1)) / per_vector * per_vector;
  *ends = (vsum_row_ends){(int)(reduced->count - body), body};
  return kRows;
}

static bool fits_a_float(vsum_dtype dtype) {
  return vsum_is_f32_or_half(dtype) || dtype == VSUM_BOOL;
}

/* Floats are added in an interval, which is too coarse for an fp64 result. A load that has a mask
 * holds at most four elements. */
static vsum_reading reading_for(const vsum_task *task) {
  const vsum_layout *layout = task->layout;
  const vsum_dtype x = layout->dtypes[VSUM_X], y = layout->dtypes[VSUM_Y];
  const vsum_dtype common = common_type_of(layout);
  if (task->result.dtype == VSUM_I64) return kAsIntegers;
  if (common == VSUM_F64) return kAsTheyAre;
  if (!vsum_is_f32_or_half(task->result.dtype) || !fits_a_float(x) || !fits_a_float(y))
    return kAsDoubles;
  if (is_counted(layout)) return kAsFloats;
  return common ? kAsTheyAre : layout->operands == 2 ? kAsFloats : kAsDoubles;
}

/* Outputs of a few terms are never added in fp32: rounding them takes as much fp64 as adding them
 * does. */
static vsum_adder adder_for(const vsum_setting *setting, const vsum_layout *layout,
                            const vsum_first_kernel *kernel) {
  if (kernel->reading == kAsIntegers) return kInInt64;
  if (kernel->reading == kAsDoubles || layout->dtypes[VSUM_X] == VSUM_F64) return kInBounds;
  const bool few_terms = vsum_is_short(kernel->mode) || kernel->mode == kPackedRows;
  return setting->card.slow_fp64 && !few_terms && !is_counted(layout) ? kInFp32 : kInInterval;
}

/* The kernel checks this. */
static int sum_size_of(const vsum_layout *layout, vsum_adder adder) {
  /* Bytes: of a plain sum, of one with a count, and of moments. */
  static const int sizes[][3] = {[kInInterval] = {16, 32, 48},
                                 [kInFp32] = {16},
                                 [kInBounds] = {24, 32, 64},
                                 [kInInt64] = {8, 16}};
  return sizes[adder][is_counted(layout) + (layout->term == VSUM_TERM_MOMENTS)];
}

static bool has_wide_numbers(const vsum_first_kernel *kernel) {
  return kernel->adder == kInBounds || kernel->adder == kInInt64;
}

/* Adding in fp32, and counting, have more to do for each slot, so their slots are longer. */
static bool has_long_slots(const vsum_layout *layout, const vsum_first_kernel *kernel) {
  return kernel->adder == kInFp32 || is_counted(layout);
}

/* Sets the size of a slot, which fills the registers that tuning.h allows. */
static void choose_slot(const vsum_layout *layout, int per_vector, vsum_first_kernel *kernel) {
  const vsum_mode mode = kernel->mode;
  const bool across = mode == kColumns || mode == kShortColumns;
  kernel->per_load = mode == kRows || across ? per_vector : 1;
  /* A team's member has registers for only so many outputs, so 16-bit columns take half vectors. */
  if (mode == kColumns) kernel->per_load = (int)least_of(per_vector, kMostTeamOutputs);

  const int registers = mode == kRows || (across && has_long_slots(layout, kernel))
                            ? kLongLoadRegisters
                            : kLoadRegisters;
  const int registers_per_load = kernel->per_load > 1 ? 4 * kernel->per_load / per_vector : 1;
  const int loads = kernel->per_load == 1 && has_wide_numbers(kernel)
                        ? kDoublesAtOnce
                        : registers / (registers_per_load * vsum_traits_of(layout->term).operands);
  kernel->steps = vsum_is_short(mode) ? kShortSteps : loads;
  kernel->outputs = across ? kernel->per_load : 1;
  /* Where one output has too few terms for those loads, a thread starts on several outputs. */
  if (mode == kShortScalars)
    kernel->outputs = is_counted(layout) ? kCountedStarts : loads / kShortSteps;
}

/* The most blocks that an SM can hold without the kernel spilling its registers. */
static int blocks_per_sm_for(const vsum_layout *layout, const vsum_first_kernel *kernel) {
  const vsum_mode mode = kernel->mode;
  const bool wide = has_wide_numbers(kernel), long_slots = has_long_slots(layout, kernel);
  if (mode == kColumns && long_slots) return 2;
  if (is_counted(layout)) return vsum_is_short(mode) ? 4 : 3;
  if (wide && layout->operands == 2 && kernel->per_load == 1) return 3;
  const bool light = !wide && !long_slots && mode != kRows && mode != kColumns &&
                     kernel->outputs <= kMostTeamOutputs;
  return light ? 5 : 4;
}

/* A second launch costs 2 µs even if it has nothing to do, so kernels for rows hold the exact pass
 * too. Moments leave no shared memory for that. Kernels that add in fp32, or select from fp64, are
 * spared the time to compile it: the first mostly run where memory is slow, and the second seldom.
 */
static bool can_redo(const vsum_layout *layout, const vsum_first_kernel *kernel) {
  return kernel->mode == kRows && layout->term != VSUM_TERM_MOMENTS && kernel->adder != kInFp32 &&
         !(vsum_selects(layout) && kernel->adder == kInBounds);
}

vsum_first_kernel vsum_choose_first_kernel(const vsum_setting *setting, const vsum_task *task) {
  const vsum_layout *layout = task->layout;
  vsum_first_kernel kernel = {.reading = reading_for(task)};
  const int per_vector = kernel.reading == kAsTheyAre
                             ? kVectorBytes / size_of(layout->dtypes[VSUM_X])
                         : kernel.reading == kAsFloats ? 4
                                                       : 1;
  kernel.mode = per_vector > 1 ? mode_for_vectors(setting, layout, per_vector, &kernel.ends)
                               : mode_for_scalars(layout);
  kernel.adder = adder_for(setting, layout, &kernel);
  kernel.sum_size = sum_size_of(layout, kernel.adder);
  choose_slot(layout, per_vector, &kernel);
  kernel.can_redo = can_redo(layout, &kernel);
  kernel.blocks_per_sm = blocks_per_sm_for(layout, &kernel);
  const int joining_kib = kThreads * kernel.outputs * kernel.sum_size / 1024;
  kernel.wave = vsum_wave(setting, kernel.blocks_per_sm,
                          joining_kib + (kernel.can_redo ? kExactSharedKib : 0));
  return kernel;
}
