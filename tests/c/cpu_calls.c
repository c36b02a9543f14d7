/* The suite's back end for the CPU. */
#include "cpu_calls.h"

#include <fenv.h>
#include <pthread.h>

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

void enter_a_hostile_mode(void) {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* flush subnormals, in and out */
#elif defined(__aarch64__)
  __asm__ volatile("msr fpcr, %0" : : "r"(UINT64_C(1) << 24));
#endif
  fesetround(FE_UPWARD);
  feclearexcept(FE_ALL_EXCEPT);
}

void leave_it_unchanged(void) {
  const volatile double tiny = 0x1p-1074, one = 1;
  CHECK(!fetestexcept(FE_ALL_EXCEPT));
  CHECK(one + tiny == one && one + 0x1p-100 > one);
  fesetenv(FE_DFL_ENV);
}

enum { MOST_THREADS = 16 };

typedef struct call {
  void (*task)(void *argument, int32_t i);
  void *argument;
  int32_t i;
} call;

static void *make_call(void *argument) {
  const call *c = argument;
  enter_a_hostile_mode();
  c->task(c->argument, c->i);
  leave_it_unchanged();
  return NULL;
}

static void run_on_new_threads(void *pool, int32_t tasks, void (*task)(void *argument, int32_t i),
                               void *argument) {
  CHECK(tasks <= *(int32_t *)pool);
  pthread_t threads[MOST_THREADS];
  call calls[MOST_THREADS];
  for (int32_t i = 0; i < tasks; ++i) {
    calls[i] = (call){task, argument, i};
    CHECK(pthread_create(&threads[i], NULL, make_call, &calls[i]) == 0);
  }
  for (int32_t i = 0; i < tasks; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
}

void run_last_first(void *pool, int32_t tasks, void (*task)(void *argument, int32_t i),
                    void *argument) {
  (void)pool;
  while (tasks--) task(argument, tasks);
}

/* The number of threads follows from the case, so that a failure can be repeated. */
vsum_status reduce(const vsum_reduction *reduction) {
  const int32_t counts[] = {0, 2, 3, 7, MOST_THREADS};
  const uint64_t mix =
      reduction ? reduction->kept + (uint64_t)(reduction->function + reduction->out_dtype) : 0;
  int32_t count = counts[mix % 5];
  const vsum_threads threads = {count, run_on_new_threads, &count};
  enter_a_hostile_mode();
  const vsum_status status = vsum_cpu_reduce(reduction, count ? &threads : NULL);
  leave_it_unchanged();
  return status;
}

vsum_status scatter_add(const vsum_scatter *scatter) {
  const int32_t counts[] = {0, 2, 3, 7, MOST_THREADS};
  const bool sized = scatter && scatter->source.ndim > 0 && scatter->source.sizes;
  int32_t count = counts[sized ? (uint64_t)scatter->source.sizes[0] % 5 : 0];
  const vsum_threads threads = {count, run_on_new_threads, &count};
  enter_a_hostile_mode();
  const vsum_status status = vsum_cpu_scatter_add(scatter, count ? &threads : NULL);
  leave_it_unchanged();
  return status;
}

/* Each call has another number of threads, or none. */
#define DEFINE_CALL(name, Job, entry)                                 \
  vsum_status name(const Job *job) {                                  \
    static unsigned calls;                                            \
    int32_t count = (int32_t)(++calls % 4);                           \
    const vsum_threads threads = {count, run_on_new_threads, &count}; \
    enter_a_hostile_mode();                                           \
    const vsum_status status = entry(job, count ? &threads : NULL);   \
    leave_it_unchanged();                                             \
    return status;                                                    \
  }

DEFINE_CALL(separable_map, vsum_map, vsum_cpu_map)
DEFINE_CALL(weighted_add, vsum_weighted, vsum_cpu_weighted_add)
DEFINE_CALL(sample_backward, vsum_sampling, vsum_cpu_sampling)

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
