/* Opens sessions with PostgreSQL, ready for the functions of sql/. Any thread. */
#pragma once

#include "daemon/cluster/database.h"

/* Main thread. Ends the program if the connection string is not valid. */
void session_check_settings(void);

/* Opens it if it is closed or the server has left, and sees to the tables. */
bool session_open(database *self, problem *why);
