#include "suite.h"

void test_cumsums(int64_t scale) {
  (void)scale;
}
