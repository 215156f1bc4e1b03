/* What this build can do, of that which a config may need. Any thread. */
#pragma once

#include <stdbool.h>

bool features_have_pam(void);

/* False for a static build, which knows only /etc/passwd and /etc/group. */
bool features_have_name_services(void);

/* Main thread, before the first look-up of a user. */
void features_init(void);
