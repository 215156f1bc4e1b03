#include "daemon/model/demand.h"

#include <inttypes.h>
#include <stdlib.h>

void demand_build(buffer *out, int64_t user, const buffer *needs, const buffer *locks) {
    if (user == DEMAND_OWNER && !needs->size && !locks->size)
        return;
    buffer_format(out, "%s%c%" PRId64 "%c", needs->size ? needs->data : "", 0, user, 0);
    BUFFER_EACH_WORD (name, locks)
        buffer_format(out, "%" PRId64 " %s%c", user, name, 0);
}

int64_t demand_user(const buffer *demand) {
    return demand->size ? strtoll(demand->data + strlen(demand->data) + 1, NULL, 10) : DEMAND_OWNER;
}

bool demand_is_plain(const buffer *demand) {
    return !demand->size || (!*demand->data && strlen(demand->data + 1) + 2 == demand->size);
}

const char *demand_lock_name(const char *key) {
    return strchr(key, ' ') + 1;
}
