/* Adds any terms exactly, a block of doubles at a time, by peeling off their highest bits.
 *
 * Lanes start at a bias of 1.5 * 2^52 units, as bins do. Adding a term to one rounds the term to
 * whole units; what it lost is exact, and stays in the block. The next round takes smaller units,
 * until nothing is left. A round takes about 45 bits, so ordinary data needs two. */
#include "cpu/gather.h"
#include "cpu/walk.h"

enum {
  BLOCK = 1024,
  SIZE_BITS = 50, /* the unit is chosen so that a lane's terms measure less than 2^50 of them */
  LEAST_UNIT = -1074,
  CARRY_BITS = 26 /* the total is carried every 2^26 terms */
};

#define LARGEST_SIZE 0x1p1020 /* whose bias is still finite */

static_assert(BLOCK % VSUM_PEEL_UNIT == 0, "a padded block fits");
static_assert(SIZE_BITS + 1 <= VSUM_BIAS_ROOM_BITS && BLOCK < 1 << 20,
              "a lane stays in the bias's binade, though it and its measure both round");
static_assert(VSUM_PEEL_UNIT <= 1 << (62 - VSUM_BIAS_ROOM_BITS), "the lanes add up in an int64");
static_assert(CARRY_BITS + 2 + VSUM_LIMB_BITS < VSUM_READABLE_BITS,
              "a term makes at most two deposits, and a block's rounds are far fewer");

static int lowest_bit(vsum_total total) {
  return VSUM_LIMB_BITS * total.first + VSUM_UNIT_EXPONENT;
}

/* Moves three limbs, each by less than 2^32. */
static void deposit(vsum_total total, uint64_t magnitude, int exponent, bool negative) {
  if (!magnitude) return;
  const unsigned place = (unsigned)(exponent - lowest_bit(total));
  int64_t *limbs = total.words + place / VSUM_LIMB_BITS;
  vsum_u128 parts = (vsum_u128)magnitude << place % VSUM_LIMB_BITS;
  for (int i = 0; i < 3; ++i, parts >>= VSUM_LIMB_BITS) {
    limbs[i] += (1 - 2 * negative) * (int64_t)(uint32_t)parts;
  }
}

static void peel_all(const vsum_loops *loops, double *values, int64_t count, double size,
                     vsum_total total) {
  const int least = lowest_bit(total) > LEAST_UNIT ? lowest_bit(total) : LEAST_UNIT;
  while (size != 0) {
    const int above = ilogb(size) + 1; /* size < 2^above */
    const int unit = above - SIZE_BITS > least ? above - SIZE_BITS : least;
    int64_t units = 0;
    size = loops->peel(values, count, 1.5 * vsum_power_of_two(unit + 52), &units);
    deposit(total, (uint64_t)(units < 0 ? -units : units), unit, units < 0);
  }
}

static void read_doubles(const vsum_loops *loops, const vsum_terms *terms, int operand,
                         double *values) {
  const vsum_layout *layout = terms->layout;
  const vsum_dtype dtype = layout->dtypes[operand];
  const int size = vsum_format_of(dtype).size;
  const int64_t count = terms->end - terms->begin,
                stride = layout->reduced.dims[0].strides[operand];
  vsum_cursor cursor;
  vsum_seek(&cursor, &layout->reduced, terms->place, terms->begin);
  if (stride == 1 && vsum_run_length(&cursor, count) == count) {
    loops->widen(vsum_element(layout, cursor.place, operand), dtype, count, VSUM_PREFETCH_BYTES,
                 values);
  } else {
    char *room = vsum_room_to_widen(values, count, size);
    for (int64_t done = 0, run = 0; done < count; done += run) {
      run = vsum_run_length(&cursor, count - done);
      vsum_gather(room + done * size, layout->data[operand] + cursor.place.offsets[operand] * size,
                  stride, run, size);
      vsum_advance(&cursor, run);
    }
    loops->widen(room, dtype, count, 0, values);
  }
}

/* Returns false, and adds nothing, if a term is special, or doubles cannot hold it. */
static bool add_as_doubles(const vsum_terms *terms, vsum_total total) {
  const vsum_loops *loops = vsum_current_path()->loops;
  _Alignas(64) double values[2][BLOCK];
  const int operands = terms->term == VSUM_TERM_PRODUCT ? 2 : 1;
  int64_t count = 0;
  for (int a = 0; a < operands; ++a) {
    read_doubles(loops, terms, a, values[a]);
    count = vsum_pad(values[a], terms->end - terms->begin, VSUM_PEEL_UNIT);
  }
  /* A product that a double would round is two doubles. */
  const bool halves =
      terms->term != VSUM_TERM_VALUE && vsum_precision_of(terms->layout, terms->term) > 53;
  if (terms->term != VSUM_TERM_VALUE) {
    loops->multiply(values[VSUM_X], values[operands - 1], count, halves ? values[1] : NULL);
  }
  const double sizes[] = {loops->measure(values[0], count),
                          halves ? loops->measure(values[1], count) : 0};
  if (!(sizes[0] + sizes[1] < LARGEST_SIZE)) return false;
  for (int i = 0; i < 2; ++i) peel_all(loops, values[i], count, sizes[i], total);
  return true;
}

static inline vsum_value value_at(const char *element, vsum_format format) {
  uint64_t bits = 0;
  vsum_gather(&bits, element, 1, 1, format.size);
  return vsum_decode(bits, format);
}

static void add_as_integers(const vsum_terms *terms, vsum_total total) {
  const vsum_layout *layout = terms->layout;
  const vsum_format formats[] = {vsum_format_of(layout->dtypes[VSUM_X]),
                                 vsum_format_of(layout->dtypes[VSUM_Y])};
  vsum_cursor cursor;
  vsum_seek(&cursor, &layout->reduced, terms->place, terms->begin);
  for (int64_t i = terms->begin; i < terms->end; ++i, vsum_advance(&cursor, 1)) {
    const int64_t *at = cursor.place.offsets;
    const vsum_value x =
        value_at(layout->data[VSUM_X] + at[VSUM_X] * formats[VSUM_X].size, formats[VSUM_X]);
    vsum_value y = terms->term == VSUM_TERM_SQUARE ? x : (vsum_value){.magnitude = 1};
    if (terms->term == VSUM_TERM_PRODUCT)
      y = value_at(layout->data[VSUM_Y] + at[VSUM_Y] * formats[VSUM_Y].size, formats[VSUM_Y]);
    const int flag = vsum_product_flag(x, y);
    if (flag != VSUM_NO_FLAG) {
      total.words[total.limbs + flag] = 1;
      continue;
    }
    const vsum_u128 product = (vsum_u128)x.magnitude * y.magnitude;
    deposit(total, (uint64_t)product, x.exponent + y.exponent, x.negative != y.negative);
    deposit(total, (uint64_t)(product >> 64), x.exponent + y.exponent + 64,
            x.negative != y.negative);
  }
}

void vsum_walk_doubles(vsum_terms terms, vsum_total total) {
  /* Nothing changes a NaN. */
  for (vsum_terms block = terms; block.begin < terms.end && vsum_flag_of(total) != VSUM_NAN_FLAG;
       block.begin = block.end) {
    block.end = vsum_min(block.begin + BLOCK, terms.end);
    if (!add_as_doubles(&block, total)) add_as_integers(&block, total);
    if ((block.begin ^ block.end) >> CARRY_BITS) vsum_scale(total, 1);
  }
}
