// Prints the loads and KiB of each launch shape that the submission would try on the first card.
#include <cstdio>

#include "submission/trials.cuh"

int main() {
  for (const vsum_card card : vsum::candidates(vsum::read_card(0))) {
    std::printf("(%d, %d)\n", card.loads, card.kib_per_sm);
  }
}
