/* Sees one attempt through: starts it, keeps its output, enforces its time limits, stops what it leaves behind, and
 * records and reports how it ended. None of that needs a daemon. The runner has one thread. */
#pragma once

#include "daemon/runner/launch.h"
#include "daemon/runner/runner_state.h"

void supervise_attempt(runner_state *runner, launch_plan *plan);
