/* The agent's socket, with a thread for each connection. */
#pragma once

/* Main thread. A failure ends the program. */
void server_start(void);
