// Runs a kernel's blocks one after another, last first, with a fiber for each thread.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>

#include "cuda_runtime.h"

dim3 threadIdx, blockIdx, gridDim;

namespace emulation {
namespace {

constexpr unsigned kMostThreads = 256, kLanes = 32;

// Threads exchange values in turns. One may be a turn ahead of another, so there are two sets.
struct Barrier {
  unsigned arrived, turn;
  uint64_t values[2][kMostThreads];
};

struct Fiber {
  jmp_buf resume;
  bool started, running;
  alignas(16) char stack[1 << 17];
};

Fiber fibers[kMostThreads];
Barrier block, warps[kMostThreads / kLanes];
jmp_buf scheduler;
const std::function<void()> *current_kernel;
unsigned block_threads, progress;

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp): swapcontext makes a system call for each switch
void yield() {
  if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

[[noreturn]] void serve() {
  for (;; yield()) {
    (*current_kernel)();
    fibers[threadIdx.x].running = false;
    ++progress;
  }
}

void resume(Fiber &fiber) {
  if (_setjmp(scheduler)) return;
  if (fiber.started) _longjmp(fiber.resume, 1);
  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
  makecontext(&context, serve, 0);
  setcontext(&context);
}
// NOLINTEND(modernize-avoid-setjmp-longjmp)

const uint64_t *exchange(Barrier &barrier, unsigned size, uint64_t value) {
  const unsigned turn = barrier.turn;
  barrier.values[turn % 2][threadIdx.x % size] = value;
  ++progress;
  if (++barrier.arrived == size) {
    barrier.arrived = 0;
    ++barrier.turn;
  }
  while (barrier.turn == turn) yield();
  return barrier.values[turn % 2];
}

void run_block() {
  for (unsigned t = 0; t < block_threads; ++t) fibers[t].running = true;
  for (bool any = true; any;) {
    const unsigned before = progress;
    any = false;
    for (threadIdx.x = 0; threadIdx.x < block_threads; ++threadIdx.x) {
      if (fibers[threadIdx.x].running) resume(fibers[threadIdx.x]);
      any |= fibers[threadIdx.x].running;
    }
    if (progress != before) continue;
    std::fputs("some threads wait at a barrier that others never reach\n", stderr);
    abort();
  }
}

}  // namespace

bool block_or(bool value) {
  static unsigned last_true[2] = {~0U, ~0U};  // the turn
  const unsigned turn = block.turn;
  if (value) last_true[turn % 2] = turn;
  exchange(block, block_threads, 0);
  return last_true[turn % 2] == turn;
}

const uint64_t *warp_values(uint64_t value) {
  return exchange(warps[threadIdx.x / kLanes], kLanes, value);
}

void run(dim3 blocks, unsigned threads, const std::function<void()> &kernel) {
  if (!blocks.x || !blocks.y || blocks.y > 65535 || threads > kMostThreads) abort();
  gridDim = blocks;
  block_threads = threads;
  current_kernel = &kernel;
  for (blockIdx.y = blocks.y; blockIdx.y--;) {
    for (blockIdx.x = blocks.x; blockIdx.x--;) run_block();
  }
}

}  // namespace emulation
