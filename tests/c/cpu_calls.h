/* Calls are made in a floating-point mode that vsum must ignore, and keep. */
#pragma once

void enter_a_hostile_mode(void);
void leave_it_unchanged(void);
