#include "cpu/adder.h"

#include "core/state.h"

enum {
  LANE_GROWTH_BITS = 6,     /* a lane's sum is at most this much longer than its values */
  DEPOSITS_PER_CARRY = 256, /* each moves a limb by less than 2^32 */
  BLOCKS_PER_RETRY = 8      /* within wide data, how often a block tries plain lanes again */
};

static_assert(VSUM_BLOCK / VSUM_LANES <= 1 << LANE_GROWTH_BITS, "a lane's share of a block");
static_assert(VSUM_LANES <= 1 << (62 - VSUM_BIAS_ROOM_BITS), "the lanes add up in an int64");
static_assert(VSUM_BLOCK / VSUM_BIN_LANES <= VSUM_BIN_CAPACITY, "empty bins hold a block");

static uint64_t f64_bits(double value) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static double bias(int shift) {
  const uint64_t bits = vsum_bias_bits(shift);
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Adds lanes that are biased for a unit of 2^(shift - 150) to the total. */
static void deposit(vsum_adder *adder, const double *lanes, size_t count, int shift) {
  uint64_t units = 0;
  for (size_t i = 0; i < count; ++i) units += f64_bits(lanes[i]) - vsum_bias_bits(shift);
  int64_t *limb = adder->total + shift / VSUM_LIMB_BITS;
  for (int offset = shift % VSUM_LIMB_BITS; offset > -64; offset -= VSUM_LIMB_BITS) {
    *limb++ += vsum_limb_part((int64_t)units, offset);
  }
  if (++adder->deposits == DEPOSITS_PER_CARRY) {
    vsum_scale(vsum_total_at(adder->total, VSUM_TOTAL_F32), 1);
    adder->deposits = 0;
  }
}

/* Most blocks span few binades, so plain fp64 sums are exact. Returns false if this one is not. */
static bool add_narrow(vsum_adder *adder, const float *values, size_t count) {
  double lanes[VSUM_LANES];
  const vsum_range range = adder->path->scan(values, count, lanes);
  if (!vsum_range_is_finite(range) ||
      vsum_range_bits(range, VSUM_F32_PRECISION) + LANE_GROWTH_BITS > VSUM_BIAS_ROOM_BITS) {
    return false;
  }
  const int shift = vsum_range_shift(range, VSUM_F32_PRECISION);
  for (size_t i = 0; i < VSUM_LANES; ++i) lanes[i] += bias(shift);
  deposit(adder, lanes, VSUM_LANES, shift);
  return true;
}

static void add_wide(vsum_adder *adder, const float *values, size_t count) {
  if (adder->binned + count / VSUM_BIN_LANES > VSUM_BIN_CAPACITY) vsum_adder_drain(adder);
  for (int bin = 0; bin < VSUM_BINS && !adder->binned; ++bin) {
    for (size_t i = 0; i < VSUM_BIN_LANES; ++i) adder->bins[bin][i] = bias(bin * VSUM_BIN_WIDTH);
  }
  adder->path->bin(values, count, adder->bins);
  adder->binned += count / VSUM_BIN_LANES;
}

void vsum_adder_start(vsum_adder *adder) {
  memset(adder->total, 0, sizeof adder->total);
  adder->path = vsum_current_path();
  adder->binned = 0;
  adder->deposits = 0;
  adder->wide_blocks = 0;
}

void vsum_adder_add(vsum_adder *adder, const float *values, size_t count) {
  if (adder->wide_blocks <= 1 && add_narrow(adder, values, count)) {
    adder->wide_blocks = 0;
  } else {
    add_wide(adder, values, count);
    adder->wide_blocks = adder->wide_blocks % BLOCKS_PER_RETRY + 1;
  }
}

void vsum_adder_drain(vsum_adder *adder) {
  if (!adder->binned) return;
  for (size_t i = 0; i < VSUM_BIN_LANES; ++i) {
    const int flag = vsum_special_flag(f64_bits(adder->bins[VSUM_SPECIAL_BIN][i]));
    if (flag != VSUM_NO_FLAG) adder->total[VSUM_LIMBS + flag] = 1;
  }
  for (int bin = 0; bin < VSUM_BINS; ++bin) {
    deposit(adder, adder->bins[bin], VSUM_BIN_LANES, bin * VSUM_BIN_WIDTH);
  }
  adder->binned = 0;
}
