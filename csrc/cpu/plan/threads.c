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
  _mm_setcsr(_MM_MASK_MASK | (mode & _MM_EXCEPT_MASK & ~(unsigned)_MM_EXCEPT_OVERFLOW) |
             _MM_EXCEPT_INEXACT);
  parts->task(parts, part);
  _mm_setcsr(mode);
#else
  fenv_t mode;
  fegetenv(&mode);
  fesetenv(FE_DFL_ENV);
  feraiseexcept(FE_INEXACT);
  parts->task(parts, part);
  fesetenv(&mode);
#endif
}

/* A task starts with the inexact flag set. An emulator that keeps no flags loses that one too. */
bool vsum_may_have_overflowed(void) {
#ifdef __SSE2_MATH__
  const bool may =
      (_mm_getcsr() & (_MM_EXCEPT_OVERFLOW | _MM_EXCEPT_INEXACT)) != _MM_EXCEPT_INEXACT;
  if (may) _mm_setcsr(_MM_MASK_MASK | _MM_EXCEPT_INEXACT);
#else
  const bool may = fetestexcept(FE_OVERFLOW | FE_INEXACT) != FE_INEXACT;
  if (may) feclearexcept(FE_OVERFLOW);
#endif
  return may;
}

void vsum_round_up(bool up) {
#ifdef __SSE2_MATH__
  _MM_SET_ROUNDING_MODE(up ? _MM_ROUND_UP : _MM_ROUND_NEAREST);
#else
  fesetround(up ? FE_UPWARD : FE_TONEAREST);
#endif
}

void vsum_run_parts(const vsum_threads *threads, int32_t count,
                    void (*task)(vsum_parts *parts, int32_t part), void *work) {
  vsum_parts parts = {task, work, count, ATOMIC_FLAG_INIT};
  if (count == 1) run_in_default_mode(&parts, 0);
  if (count > 1) threads->run(threads->pool, count, run_in_default_mode, &parts);
}
