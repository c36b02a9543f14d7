/* The inner loops in plain C, shaped so that a compiler can vectorise them. */
#include "cpu/path.h"

static bool is_supported(void) {
  return true;
}

static vsum_range scan(const float *values, size_t count, double lanes[VSUM_LANES]) {
  for (size_t lane = 0; lane < VSUM_LANES; ++lane) lanes[lane] = 0;
  for (size_t i = 0; i < count; i += VSUM_LANES) {
    for (size_t lane = 0; lane < VSUM_LANES; ++lane) lanes[lane] += values[i + lane];
  }
  vsum_range range = vsum_empty_range();
  for (size_t i = 0; i < count; ++i) vsum_extend_range(&range, vsum_f32_bits(values[i]));
  return range;
}

static void bin(const float *values, size_t count, vsum_bin_table bins) {
  for (size_t i = 0; i < count; i += VSUM_BIN_LANES) {
    for (size_t lane = 0; lane < VSUM_BIN_LANES; ++lane) {
      bins[vsum_bin_of(vsum_f32_bits(values[i + lane]))][lane] += values[i + lane];
    }
  }
}

static void widen_bf16(const uint16_t *halves, size_t count, float *values) {
  for (size_t i = 0; i < count; ++i) {
    const uint32_t bits = (uint32_t)halves[i] << 16;
    memcpy(&values[i], &bits, sizeof bits);
  }
}

static void widen_f16(const uint16_t *halves, size_t count, float *values) {
  for (size_t i = 0; i < count; ++i) {
    const uint32_t magnitude = halves[i] & 0x7fffU;
    uint32_t bits = (magnitude << 13) + ((127 - 15) << 23);
    if (magnitude >= 0x7c00) bits |= 0x7f800000;                               /* infinity or NaN */
    if (magnitude < 0x0400) bits = vsum_f32_bits((float)magnitude * 0x1p-24F); /* subnormal */
    bits |= (halves[i] & 0x8000U) << 16;
    memcpy(&values[i], &bits, sizeof bits);
  }
}

const vsum_cpu_path vsum_portable_path = {"portable", is_supported, scan,
                                          bin,        widen_bf16,   widen_f16};
