/* Plans dots of picked rows. */
#pragma once

#include "cuda/plan/plan.h"

vsum_status vsum_plan_row_dots(const vsum_setting *setting, vsum_row_dots dots, vsum_taker taker);
