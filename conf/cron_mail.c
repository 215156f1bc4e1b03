#include "conf/cron_mail.h"

#include "proto/notify.h"

#include <string.h>

enum { LONGEST_HEADER_VALUE = 900 };

static bool is_plain_header_value(const char *value) {
    size_t length = 0;
    while (value[length] >= ' ' && value[length] <= '~')
        length++;
    return !value[length] && length <= LONGEST_HEADER_VALUE;
}

const char *cron_mail_find_fault(const char *name, const char *value) {
    if (!*value)
        return NULL;
    if (strcmp(name, "MAILTO") == 0 && !notify_are_plain_addresses(value))
        return "MAILTO must be plain addresses, with commas and no blanks between them; nothing will be mailed";
    if (strcmp(name, "MAILFROM") == 0 && (!notify_are_plain_addresses(value) || strchr(value, ',')))
        return "MAILFROM must be one plain address; nothing will be mailed";
    if ((strcmp(name, "CONTENT_TYPE") == 0 || strcmp(name, "CONTENT_TRANSFER_ENCODING") == 0) &&
        !is_plain_header_value(value))
        return "a mail's header holds up to 900 printable ASCII characters, so this setting is ignored";
    return NULL;
}
