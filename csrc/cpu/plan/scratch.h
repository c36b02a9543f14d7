#pragma once

#include "vsum_pool.h"

/* The caller's scratch, for work that will touch most of it; or null. */
char *vsum_dense_scratch(const vsum_memory *memory, size_t bytes);
