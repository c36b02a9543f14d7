/* Runs a kernel's blocks one after another, last first, with a fiber for each thread. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for _setjmp */
#include "threads.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

dim3 threadIdx, blockIdx, gridDim;

enum { MOST_THREADS = 256, LANES = 32 };

/* Threads exchange values in turns. One may be a turn ahead of another, so there are two sets. */
typedef struct barrier {
  unsigned arrived, turn;
  uint64_t values[2][MOST_THREADS];
} barrier;

typedef struct fiber {
  jmp_buf resume;
  bool started, running;
  _Alignas(16) char stack[1 << 17];
} fiber;

static fiber fibers[MOST_THREADS];
static barrier block, warps[MOST_THREADS / LANES];
static jmp_buf scheduler;
static void (*current_kernel)(void **);
static void **current_arguments;
static unsigned block_threads, progress;

/* swapcontext would make a system call for each switch. */
static void yield(void) {
  if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

static _Noreturn void serve(void) {
  for (;; yield()) {
    current_kernel(current_arguments);
    fibers[threadIdx.x].running = false;
    ++progress;
  }
}

static void resume(fiber *thread) {
  if (_setjmp(scheduler)) return;
  if (thread->started) _longjmp(thread->resume, 1);
  thread->started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = sizeof thread->stack};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

static const uint64_t *exchange(barrier *at, unsigned size, uint64_t value) {
  const unsigned turn = at->turn;
  at->values[turn % 2][threadIdx.x % size] = value;
  ++progress;
  if (++at->arrived == size) {
    at->arrived = 0;
    ++at->turn;
  }
  while (at->turn == turn) yield();
  return at->values[turn % 2];
}

static void run_block(void) {
  for (unsigned t = 0; t < block_threads; ++t) fibers[t].running = true;
  for (bool any = true; any;) {
    const unsigned before = progress;
    any = false;
    for (threadIdx.x = 0; threadIdx.x < block_threads; ++threadIdx.x) {
      if (fibers[threadIdx.x].running) resume(&fibers[threadIdx.x]);
      any |= fibers[threadIdx.x].running;
    }
    if (progress != before) continue;
    fputs("some threads wait at a barrier that others never reach\n", stderr);
    abort();
  }
}

bool block_or(bool value) {
  static unsigned last_true[2] = {~0U, ~0U}; /* the turn */
  const unsigned turn = block.turn;
  if (value) last_true[turn % 2] = turn;
  exchange(&block, block_threads, 0);
  return last_true[turn % 2] == turn;
}

const uint64_t *warp_values(uint64_t value) {
  return exchange(&warps[threadIdx.x / LANES], LANES, value);
}

void run_grid(dim3 blocks, unsigned threads, void (*kernel)(void **), void **arguments) {
  if (!blocks.x || !blocks.y || blocks.y > 65535 || threads > MOST_THREADS) abort();
  gridDim = blocks;
  block_threads = threads;
  current_kernel = kernel;
  current_arguments = arguments;
  for (blockIdx.y = blocks.y; blockIdx.y--;) {
    for (blockIdx.x = blocks.x; blockIdx.x--;) run_block();
  }
}
