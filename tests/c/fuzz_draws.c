/* A libFuzzer target for the further engines: its bytes steer the draws of the suite's cases. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for setenv */
#include "cpu/hooks.h"
#include "seams.h"
#include "suite.h"

enum { SCALE = 3000, CASES = 24 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  if (size < 3) return 0;
  const char *const paths[] = {"portable", "avx2", "avx512"};
  if (!vsum_private_cpu_use_path(paths[bytes[0] % 3])) vsum_private_cpu_use_path(NULL);
  setenv("VSUM_TEST_CUMSUMS", "1", true);
  setenv("VSUM_TEST_ALL_TYPES", "1", true);
  setenv("VSUM_TEST_PRODUCTS", "1", true);
  setenv("VSUM_TEST_SCALE", "3000", true);
  script = (struct script){bytes + 3, bytes + size, bytes[2]};
  const int engine = bytes[1] % 5;
  if (engine == 0) test_maps(CASES, 0);
  if (engine == 1) test_weighted_sums(CASES, 0);
  if (engine == 2) test_scatters(SCALE, 3, 0);
  if (engine == 3) test_cumsums(SCALE);
  if (engine == 4) test_products(SCALE + 1); /* more than the setting, for a small run */
  return 0;
}
