/* The main screen of `top`: the counts, pools, jobs and schedules. */
#pragma once

#include "client/top/model.h"

/* All but the last line. */
void overview_draw(const model *known);
