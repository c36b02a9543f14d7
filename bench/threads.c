/* vsum_threads::run on torch's thread pool, for a library that is raced through its C ABI. Tasks
 * that started from Python would queue for the interpreter's lock. */
#include <stdint.h>

typedef void range_function(int64_t begin, int64_t end, void *context);

/* From torch's stable C interface. The caller has loaded it. */
int32_t torch_parallel_for(int64_t begin, int64_t end, int64_t grain, range_function *run,
                           void *context);

typedef struct task {
  void (*run)(void *argument, int32_t i);
  void *argument;
} task;

static void run_range(int64_t begin, int64_t end, void *context) {
  const task *each = context;
  for (int64_t i = begin; i < end; ++i) each->run(each->argument, (int32_t)i);
}

void run_tasks(void *pool, int32_t tasks, void (*run)(void *, int32_t), void *argument) {
  (void)pool;
  task each = {run, argument};
  torch_parallel_for(0, tasks, 1, run_range, &each);
}
