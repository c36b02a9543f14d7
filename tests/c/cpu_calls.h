/* The conditions under which the CPU's engines are called. */
#pragma once

#include <stdint.h>

/* A floating-point mode that vsum must ignore, and keep. */
void enter_a_hostile_mode(void);
void leave_it_unchanged(void);

/* A pool in which a task that read an earlier one's outputs is sure to find them unwritten. */
void run_last_first(void *pool, int32_t tasks, void (*task)(void *argument, int32_t i),
                    void *argument);
