/* Adds terms to a total exactly, in the first of three ways that works.
 *
 * 1. A *piece* of values is estimated. Most have close exponents, and then the estimate is exact.
 * 2. A *chunk* of terms becomes doubles, whose highest bits are peeled off. Lanes start at a bias
 *    of 1.5 * 2^52 units. Adding a term to one rounds the term to whole units; what it lost is
 *    exact, and stays in the chunk. The next round takes smaller units, until nothing is left. A
 *    round takes about 45 bits, so ordinary data needs two.
 * 3. Unless its estimate shows a NaN or an infinity, the chunk's terms are multiplied and added as
 *    integers, one by one. */
#include "core/bins.h"
#include "cpu/engines/engines.h"
#include "cpu/read/read.h"

enum {
  SIZE_BITS = 50, /* the unit is chosen so that a lane's terms measure less than 2^50 of them */
  LEAST_UNIT = -1074,
  CARRY_BITS = 26 /* the total is carried every 2^26 terms */
};

#define LARGEST_SIZE 0x1p1020 /* whose bias is still finite */

static_assert(VSUM_CHUNK % VSUM_PEEL_UNIT == 0 && VSUM_CHUNK % VSUM_SELECT_UNIT == 0,
              "a padded chunk fits");
static_assert(SIZE_BITS + 1 <= VSUM_BIAS_ROOM_BITS && VSUM_CHUNK < 1 << 20,
              "a lane stays in the bias's binade, though it and its measure both round");
static_assert(VSUM_PEEL_UNIT <= 1 << (62 - VSUM_BIAS_ROOM_BITS), "the lanes add up in an int64");
static_assert(CARRY_BITS + 2 + VSUM_LIMB_BITS < VSUM_READABLE_BITS,
              "a term makes at most two deposits, and a chunk's rounds are far fewer");

static int lowest_bit(vsum_total total) {
  return VSUM_LIMB_BITS * total.first + VSUM_UNIT_EXPONENT;
}

/* Moves three limbs, each by less than 2^32. The value is a multiple of the total's lowest bit. */
static void deposit(vsum_total total, uint64_t magnitude, int exponent, bool negative) {
  if (!magnitude) return;
  const int zeros = __builtin_ctzll(magnitude);
  const unsigned place = (unsigned)(exponent + zeros - lowest_bit(total));
  int64_t *limbs = total.words + place / VSUM_LIMB_BITS;
  vsum_u128 parts = (vsum_u128)(magnitude >> zeros) << place % VSUM_LIMB_BITS;
  for (int i = 0; i < 3; ++i, parts >>= VSUM_LIMB_BITS) {
    limbs[i] += (1 - 2 * negative) * (int64_t)(uint32_t)parts;
  }
}

/* Returns false, and adds nothing, unless the estimate is exact, or a special value settles it. */
static bool add_estimate(const vsum_plan *plan, const vsum_layout *layout, vsum_term term,
                         vsum_indices piece, vsum_total total) {
  vsum_estimates sum;
  plan->loops->clear(&sum, 1);
  vsum_estimate_terms(plan, layout, term, piece, 1, VSUM_PLAIN, (vsum_sums){.terms = &sum});
  const int flag = vsum_special_flag(vsum_bits_of(*sum.high));
  if (flag != VSUM_NO_FLAG) {
    if (vsum_may_have_overflowed() || plan->has_long_integers) return false;
    total.words[total.limbs + flag] = 1;
  }
  if (!vsum_is_finite(total)) return true;
  if (!plan->loops->is_exact(&sum, vsum_precision_of(layout, term))) return false;
  for (int i = 0; i < 2; ++i) {
    const vsum_value x =
        vsum_decode(vsum_bits_of(i ? *sum.low : *sum.high), vsum_format_of(VSUM_F64));
    deposit(total, x.magnitude, x.exponent, x.negative);
  }
  return true;
}

/* Returns false, and adds nothing, if a term is special, or doubles cannot hold it. */
static bool add_by_peeling(const vsum_loops *loops, const vsum_layout *layout, vsum_term term,
                           vsum_indices chunk, vsum_total total) {
  _Alignas(64) double values[2][VSUM_CHUNK];
  int64_t count = 0;
  for (int a = 0; a < vsum_traits_of(term).operands; ++a) {
    vsum_read(loops, layout, a, chunk, VSUM_PREFETCH_BYTES, VSUM_F64, values[a]);
    for (count = chunk.end - chunk.begin; count % VSUM_PEEL_UNIT; ++count) values[a][count] = 0;
  }
  if (vsum_selects(layout)) {
    char mask[VSUM_CHUNK];
    vsum_read_mask(loops, layout, chunk, 0, mask);
    loops->select((vsum_selection){VSUM_F64, layout->skips_nan, mask, values[0], NULL, NULL},
                  count);
  }
  /* A product that a double would round is two doubles. */
  const bool halves = vsum_traits_of(term).factors == 2 && vsum_precision_of(layout, term) > 53;
  double sizes[2];
  loops->make_terms(term, values[0], values[vsum_traits_of(term).operands == 2], count,
                    halves ? values[1] : NULL, sizes);
  if (!(sizes[0] + sizes[1] < LARGEST_SIZE)) return false;
  const int least = lowest_bit(total) > LEAST_UNIT ? lowest_bit(total) : LEAST_UNIT;
  for (int i = 0; i < 2; ++i) {
    while (sizes[i] != 0) {
      const int above = ilogb(sizes[i]) + 1; /* the size is below 2^above */
      const int unit = above - SIZE_BITS > least ? above - SIZE_BITS : least;
      int64_t units = 0;
      sizes[i] = loops->peel(values[i], count, 1.5 * vsum_power_of_two(unit + 52), &units);
      deposit(total, (uint64_t)(units < 0 ? -units : units), unit, units < 0);
    }
  }
  return true;
}

static inline vsum_value value_at(const char *data, int64_t offset, vsum_format format) {
  return vsum_decode(vsum_load_bits(data + offset * format.size, format.size), format);
}

static void add_as_integers(const vsum_layout *layout, vsum_term term, vsum_indices chunk,
                            vsum_total total) {
  const vsum_format formats[] = {vsum_format_of(layout->dtypes[VSUM_X]),
                                 vsum_format_of(layout->dtypes[VSUM_Y])};
  vsum_cursor cursor;
  vsum_seek(&cursor, chunk);
  for (int64_t i = chunk.begin; i < chunk.end; ++i, vsum_advance(&cursor, 1)) {
    const int64_t *at = cursor.place.offsets;
    vsum_value x = value_at(layout->data[VSUM_X], at[VSUM_X], formats[VSUM_X]);
    if ((layout->masked && !layout->data[VSUM_MASK][at[VSUM_MASK]]) || (layout->skips_nan && x.nan))
      continue;
    vsum_value y = {.magnitude = 1}; /* the term is x * y */
    switch (term) {
        /* clang-format off */
      case VSUM_TERM_MOMENTS:   /* are added as values, and then as squares */
      case VSUM_TERM_VALUE:     break;
      case VSUM_TERM_MAGNITUDE: x.negative = false; break;
      case VSUM_TERM_SQUARE:    y = x; break;
      case VSUM_TERM_PRODUCT:   y = value_at(layout->data[VSUM_Y], at[VSUM_Y], formats[VSUM_Y]);
        /* clang-format on */
    }
    const int flag = vsum_product_flag(x, y);
    if (flag != VSUM_NO_FLAG) {
      total.words[total.limbs + flag] = 1;
      continue;
    }
    const vsum_u128 product = (vsum_u128)x.magnitude * y.magnitude;
    const bool negative = x.negative != y.negative;
    deposit(total, (uint64_t)product, x.exponent + y.exponent, negative);
    deposit(total, (uint64_t)(product >> 64), x.exponent + y.exponent + 64, negative);
  }
}

void vsum_total_terms(vsum_plan *plan, const vsum_layout *layout, vsum_term term,
                      vsum_indices terms, vsum_total total) {
  int64_t peeled = 0;
  /* Nothing changes a NaN. */
  for (vsum_indices piece = terms; piece.begin < terms.end && vsum_flag_of(total) != VSUM_NAN_FLAG;
       piece.begin = piece.end) {
    piece.end = vsum_min(piece.begin + VSUM_LONGEST_PIECE, terms.end);
    if ((piece.begin ^ piece.end) >> CARRY_BITS) vsum_scale(total, 1);
    /* Products have too many bits to add up exactly, but after an infinity only flags matter. */
    const bool may_serve = vsum_traits_of(term).factors == 1 || !vsum_is_finite(total);
    if (may_serve && piece.end - piece.begin >= VSUM_SHORTEST_PIECE) {
      if (add_estimate(plan, layout, term, piece, total)) continue;
      ++peeled;
    }
    for (vsum_indices chunk = piece; chunk.begin < piece.end; chunk.begin = chunk.end) {
      chunk.end = vsum_min(chunk.begin + VSUM_CHUNK, piece.end);
      if (add_by_peeling(plan->loops, layout, term, chunk, total)) continue;
      if (!add_estimate(plan, layout, term, chunk, total))
        add_as_integers(layout, term, chunk, total);
    }
  }
  if (peeled) plan->trace.peeled += peeled;
}
