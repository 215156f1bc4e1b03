/* What Ctrl-C says before it ends the program, since the batch's jobs go on. */
#pragma once

#include <stdbool.h>

/* It does nothing where SIGINT is ignored. */
void interrupt_notice_arm(const char *batch, bool is_all_submitted);
