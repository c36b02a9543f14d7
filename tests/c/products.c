#include "suite.h"

void test_products(int64_t scale) {
  (void)scale;
}
