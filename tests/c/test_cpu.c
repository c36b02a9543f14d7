/* The C ABI on the CPU, on each path that this processor has. */
#include <fenv.h>

#include "core/private.h"
#include "suite.h"

void *upload(const void *host, size_t bytes) {
  void *memory = malloc(bytes);
  CHECK(memory != NULL);
  return memcpy(memory, host, bytes);
}

void download(void *host, const void *memory, size_t bytes) {
  memcpy(host, memory, bytes);
}

void release(void *memory) {
  free(memory);
}

vsum_status sum(const vsum_tensor *input, void *out, vsum_dtype dtype) {
  return vsum_cpu_sum(input, out, dtype);
}

vsum_status add(vsum_state *state, const vsum_tensor *inputs, int64_t count) {
  return vsum_cpu_add(state, inputs, count);
}

vsum_status merge(vsum_state *state, const vsum_state *other) {
  return vsum_cpu_merge(state, other);
}

vsum_status round_state(const vsum_state *state, void *out, vsum_dtype dtype) {
  return vsum_cpu_round(state, out, dtype);
}

static void test_states_out_of_range(void) {
  vsum_state good = {{0}}, large = {{INT64_MAX}}, negative_flag = {{[12] = -1}};
  float out = 5;
  CHECK(vsum_cpu_round(&large, &out, VSUM_F32) == VSUM_ERROR_STATE && out == 5);
  CHECK(vsum_cpu_merge(&good, &negative_flag) == VSUM_ERROR_STATE && good.words[12] == 0);
  CHECK(vsum_cpu_add(&large, NULL, 0) == VSUM_ERROR_STATE);
}

static void test_the_floating_point_mode_is_ignored_and_kept(void) {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* flush subnormals, in and out */
#elif defined(__aarch64__)
  __asm__ volatile("msr fpcr, %0" : : "r"(UINT64_C(1) << 24));
#endif
  fesetround(FE_UPWARD);
  feclearexcept(FE_ALL_EXCEPT);
  const uint32_t values[] = {1, 1, 1, 0x7f800000, 0xff800000};
  int64_t count = 3;
  const vsum_tensor input = {values, VSUM_F32, 0, 1, &count, NULL};
  uint32_t bits = 0;
  CHECK(vsum_cpu_sum(&input, &bits, VSUM_F32) == VSUM_OK && bits == 3);
  count = 5;
  CHECK(vsum_cpu_sum(&input, &bits, VSUM_F32) == VSUM_OK && bits == 0x7fc00000);
  CHECK(fegetround() == FE_UPWARD && !fetestexcept(FE_ALL_EXCEPT));
  fesetenv(FE_DFL_ENV);
}

int main(void) {
  const char *const paths[] = {"portable", "avx2", "avx512"};
  for (size_t i = 0; i < sizeof paths / sizeof *paths; ++i) {
    if (!vsum_private_cpu_use_path(paths[i])) continue;
    run_suite(600000);
    test_states_out_of_range();
    test_the_floating_point_mode_is_ignored_and_kept();
    printf("%s passed\n", paths[i]);
  }
  return 0;
}
