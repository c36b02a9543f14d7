/* The loops for any processor, in the compiler's own vectors of 16 bytes. */
#define TARGET
#define WIDTH 2
#define PANEL_COLUMNS 4
#include "cpu/loops/multiply.h"
#include "cpu/loops/table.h"

VECTOR doubles load_narrow(const char *at, vsum_dtype dtype) {
  if (dtype == VSUM_F32) {
    VECTOR_OF(float) floats;
    memcpy(&floats, at, sizeof floats);
    return __builtin_convertvector(floats, doubles);
  }
  VECTOR_OF(uint32_t) bits = {(uint32_t)vsum_load_bits(at, 2), (uint32_t)vsum_load_bits(at + 2, 2)};
  if (dtype == VSUM_BF16) return __builtin_convertvector((VECTOR_OF(float))(bits << 16), doubles);
  /* The fields of fp16 move to those of fp32. A product mends the bias, of subnormals too. */
  const VECTOR_OF(uint32_t) special = (VECTOR_OF(uint32_t))((bits & 0x7c00) == 0x7c00);
  bits = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13 | (special & 0x7f800000);
  return __builtin_convertvector((VECTOR_OF(float))bits, doubles) * 0x1p112;
}

VECTOR doubles lesser(doubles a, doubles b) {
  return pick((longs)(a < b), a, b);
}

VECTOR doubles greater(doubles a, doubles b) {
  return pick((longs)(a > b), a, b);
}

VECTOR halves extreme_halves(halves a, halves b, bool greatest) {
  return (halves)pick((longs)(greatest ? a > b : a < b), (doubles)a, (doubles)b);
}

VECTOR doubles fused(doubles a, doubles b, doubles c) {
  return (doubles){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])};
}

VECTOR doubles root(doubles a) {
  return (doubles){sqrt(a[0]), sqrt(a[1])};
}

VECTOR doubles alternate(doubles a, doubles b, int odd) {
  return (doubles){a[odd], b[odd]};
}

VECTOR doubles permuted(doubles a, longs picks) {
  return (doubles){a[picks[0]], a[picks[1]]};
}

VECTOR bool store_changes(char *at, const char *elements, int size) {
  (void)at, (void)elements, (void)size;
  return false;
}

VECTOR bool any(longs mask) {
  return mask[0] | mask[1];
}

static bool always(void) {
  return true;
}

const vsum_loops vsum_portable_loops = {"portable", always, LOOPS};
const vsum_product_loops vsum_portable_products = {PRODUCT_LOOPS};
