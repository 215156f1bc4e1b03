#include "daemon/model/demand.h"

#include <inttypes.h>
#include <stdlib.h>

void demand_build(buffer *out, int64_t user, const buffer *needs, const buffer *locks, const buffer *batch) {
    if (user == DEMAND_OWNER && !needs->size && !locks->size && !batch->size)
        return;
    buffer_format(out, "%s%c%" PRId64 "%c", needs->size ? needs->data : "", 0, user, 0);
    BUFFER_EACH_WORD (name, locks)
        buffer_format(out, "%" PRId64 " %s%c", user, name, 0);
    if (batch->size)
        demand_add_batch_key(out, user, batch->data);
}

void demand_add_batch_key(buffer *out, int64_t user, const char *batch) {
    buffer_format(out, "b%" PRId64 " %s%c", user, batch, 0);
}

bool demand_is_batch_key(const char *key) {
    return *key == 'b';
}

const char *demand_batch_key(const buffer *demand) {
    DEMAND_EACH_LOCK (key, demand)
        if (demand_is_batch_key(key))
            return key;
    return NULL;
}

int64_t demand_user(const buffer *demand) {
    return demand->size ? strtoll(demand->data + strlen(demand->data) + 1, NULL, 10) : DEMAND_OWNER;
}

bool demand_is_plain(const buffer *demand) {
    DEMAND_EACH_LOCK (key, demand)
        if (!demand_is_batch_key(key))
            return false;
    return !*demand_needs(demand);
}

const char *demand_lock_name(const char *key) {
    return strchr(key, ' ') + 1;
}
