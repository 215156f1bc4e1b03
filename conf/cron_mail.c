#include "conf/cron_mail.h"

#include "proto/base/text.h"

#include <string.h>

#define ADDRESS_LETTERS LETTERS_AND_DIGITS "@!:%-._+="

enum { LONGEST_HEADER_VALUE = 900 };

/* Nothing that could be an option, a file, a program or another header. */
static bool are_plain_addresses(const char *list) {
    for (const char *at = list; strlen(list) <= LONGEST_HEADER_VALUE; at++) {
        size_t length = strspn(at, ADDRESS_LETTERS);
        if (!length || *at == '-' || (at[length] && at[length] != ','))
            return false;
        if (!*(at += length))
            return true;
    }
    return false;
}

static bool is_plain_header_value(const char *value) {
    size_t length = 0;
    while (value[length] >= ' ' && value[length] <= '~')
        length++;
    return !value[length] && length <= LONGEST_HEADER_VALUE;
}

const char *cron_mail_find_fault(const char *name, const char *value) {
    if (!*value)
        return NULL;
    if (strcmp(name, "MAILTO") == 0 && !are_plain_addresses(value))
        return "MAILTO must be plain addresses, with commas and no blanks between them; nothing will be mailed";
    if (strcmp(name, "MAILFROM") == 0 && (!are_plain_addresses(value) || strchr(value, ',')))
        return "MAILFROM must be one plain address; nothing will be mailed";
    if ((strcmp(name, "CONTENT_TYPE") == 0 || strcmp(name, "CONTENT_TRANSFER_ENCODING") == 0) &&
        !is_plain_header_value(value))
        return "a mail's header holds up to 900 printable ASCII characters, so this setting is ignored";
    return NULL;
}
