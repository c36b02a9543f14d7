#include "cpu/plan/threads.h"

#include <fenv.h>
#ifdef __SSE2_MATH__
#include <xmmintrin.h>
#endif

/* The thread may flush subnormals or trap on infinities, and should see no flag of ours. */
static void run_in_default_mode(void *argument, int32_t part) {
  vsum_parts *parts = argument;
#ifdef __SSE2_MATH__
  /* The x87 unit is not used, and saving it too would take longer than a short sum. */
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK | (mode & _MM_EXCEPT_MASK));
  parts->task(parts, part);
  _mm_setcsr(mode);
#else
  fenv_t mode;
  fegetenv(&mode);
  fesetenv(FE_DFL_ENV);
  parts->task(parts, part);
  fesetenv(&mode);
#endif
}

void vsum_run_parts(const vsum_threads *threads, int32_t count,
                    void (*task)(vsum_parts *parts, int32_t part), void *work) {
  vsum_parts parts = {task, work, count, ATOMIC_FLAG_INIT};
  if (count == 1) run_in_default_mode(&parts, 0);
  if (count > 1) threads->run(threads->pool, count, run_in_default_mode, &parts);
}
