/* A request's token. Any thread. */
#pragma once

#include <jansson.h>

/* A new string that no other request has. */
json_t *token_create(void);
