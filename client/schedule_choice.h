/* Which schedule a command means: by its name, by a part of that, and by --user. What names none ends the program. */
#pragma once

#include "client/link.h"

/* Sends the op for the schedule in the command's word, and returns the reply. With `takes_part`, a part of one
 * schedule's name will do. */
json_t *schedule_choice_call(const invocation *command, daemon_link *jobd, const char *op, bool takes_part);
