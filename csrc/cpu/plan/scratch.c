#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for madvise */
#include "cpu/plan/scratch.h"

#include <sys/mman.h>

/* malloc maps a block this large afresh, and faults of small pages then take longer than the work.
 */
char *vsum_dense_scratch(const vsum_memory *memory, size_t bytes) {
  char *scratch = memory->scratch(memory->owner, bytes);
#ifdef MADV_HUGEPAGE
  enum { LARGE = 32 << 20, HUGE_PAGE = 2 << 20 };
  const size_t skipped = -(uintptr_t)scratch % HUGE_PAGE;
  if (scratch && bytes >= LARGE)
    madvise(scratch + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
  return scratch;
}
