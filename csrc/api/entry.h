/* What the C ABI's entry points share. */
#pragma once

#include <stdlib.h>

#include "api/checks.h"
#include "vsum_pool.h"

/* For a call that takes no scratch memory. */
static const vsum_memory no_memory;

static inline bool are_unusable(const vsum_threads *threads) {
  return threads && (vsum_check_pointer(threads, _Alignof(vsum_threads)) || !threads->run);
}

static inline void *take_from_heap(void *held, size_t bytes) {
  return *(void **)held = malloc(bytes);
}

/* The caller frees *held, which starts as null. */
static inline vsum_memory heap_memory(void **held) {
  return (vsum_memory){.scratch = take_from_heap, .owner = (void *)held};
}

/* Scratch memory that the caller has passed. */
typedef struct given {
  void *memory;
  size_t size;
} given;

static inline void *take_given(void *owner, size_t size) {
  const given *all = owner;
  return size <= all->size && !vsum_check_pointer(all->memory, 16) ? all->memory : NULL;
}

static inline vsum_memory given_memory(given *scratch) {
  return (vsum_memory){.scratch = take_given, .owner = scratch};
}
