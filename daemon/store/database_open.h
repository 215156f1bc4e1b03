/* Opens the database in the current directory: creates, checks and migrates it. Main thread; a failure ends the
 * daemon with a message. */
#pragma once

#include <stdbool.h>

/* Unless `accepts_loss`, it refuses a database that lacks acknowledged changes. */
void database_open(bool accepts_loss);
