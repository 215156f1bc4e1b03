/* One client's socket: requests in, replies out in the same order. Event loop only; a connection frees itself. */
#pragma once

void connections_init(void);

/* Takes over a socket that does not block. */
void connection_open(int fd);
