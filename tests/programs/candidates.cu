// Prints the loads and KiB of each launch shape that the submission would try on the first card.
#include <cstdio>

#include "submission/trials.cuh"

int main() {
  vsum::Card table = {};
  if (vsum::read_card(0, &table)) return 1;
  for (const vsum::Card card : vsum::candidates(table)) {
    std::printf("(%d, %d)\n", card.loads, card.kib_per_sm);
  }
}
