/* Runs a stored job as if it were this program: passes on its output, and cancels it on an interruption. */
#pragma once

#include "client/link.h"

/* From here on an interruption is only counted, until foreground_run acts on it. */
void foreground_catch_interruptions(void);

/* `made` is a reply with the job's `id`, or with `ids` and `nodes` for one on each node. Those are shown one after the
 * other, with the node's name before each line. Returns the status to exit with: the first that is not 0. */
int foreground_run(daemon_link *jobd, const json_t *made);

/* In place of that: prints the id of each job on a line. */
void foreground_print_ids(const json_t *made);
