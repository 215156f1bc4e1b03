#include "daemon/model/demand.h"

#include <inttypes.h>

void demand_build(buffer *out, int64_t uid, const buffer *needs, const buffer *locks) {
    if (!needs->size && !locks->size)
        return;
    buffer_add_word(out, needs->size ? needs->data : "");
    BUFFER_EACH_WORD (name, locks)
        buffer_format(out, "%" PRId64 " %s%c", uid, name, 0);
}

const char *demand_lock_name(const char *key) {
    return strchr(key, ' ') + 1;
}
