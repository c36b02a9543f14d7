#pragma once

#include "core/cumsum.h"
#include "cuda/plan/plan.h"

vsum_status vsum_plan_cumsum(const vsum_setting *setting, const vsum_cumsum_job *job,
                             vsum_taker taker);
