#include "proto/notify.h"

#include "proto/base/text.h"
#include "proto/phrases.h"

#define ADDRESS_LETTERS LETTERS_AND_DIGITS "@!:%-._+="

enum { LONGEST_ADDRESS_LIST = 900 };

const char *const NOTIFY_EVENTS[] = {"success", "failure", "recovery", "missed", NULL};

const field NOTIFY_FIELDS[] = {NOTIFY_FIELD_ROWS(0), {0}};

static bool starts_with(const char *text, const char *start) {
    return strncasecmp(text, start, strlen(start)) == 0;
}

target_kind notify_target_kind(const char *target, const char **rest) {
    target_kind kind = starts_with(target, "mailto:")                                      ? TARGET_MAIL
                       : starts_with(target, "run:")                                       ? TARGET_COMMAND
                       : starts_with(target, "http://") || starts_with(target, "https://") ? TARGET_URL
                                                                                           : TARGET_NOTIFIER;
    if (rest)
        *rest = kind == TARGET_MAIL || kind == TARGET_COMMAND ? strchr(target, ':') + 1 : target;
    return kind;
}

bool notify_are_plain_addresses(const char *list) {
    for (const char *at = list; strlen(list) <= LONGEST_ADDRESS_LIST; at++) {
        size_t length = strspn(at, ADDRESS_LETTERS);
        if (!length || *at == '-' || (at[length] && at[length] != ','))
            return false;
        if (!*(at += length))
            return true;
    }
    return false;
}

static bool is_url(const char *url) {
    for (const char *at = url; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == '\x7f')
            return false;
    return strcspn(strchr(url, '/') + 2, "/?#") > 0 && text_is_plain(url, strlen(url));
}

bool notify_check_target(const char *target, problem *why) {
    const char *rest;
    switch (notify_target_kind(target, &rest)) {
    case TARGET_MAIL:
        return notify_are_plain_addresses(rest) ||
               FAIL_BAD(why, "mailto: must be followed by plain addresses, with commas and no blanks between them");
    case TARGET_URL:
        return is_url(rest) || FAIL_BAD(why, "a URL needs a host, and holds no blanks");
    case TARGET_COMMAND:
        return rest[strspn(rest, " \t\r\n")] || FAIL_BAD(why, "run: must be followed by a command");
    default:
        return field_check_name(rest, why) ||
               FAIL_BAD(why,
                        "a target is mailto:ADDRESS, an http:// or https:// URL, run:COMMAND or a notifier's name; "
                        "give each by itself");
    }
}

bool notify_check_notifier(const char *target, const json_t *notifiers, problem *why) {
    if (notify_target_kind(target, NULL) != TARGET_NOTIFIER || json_object_get(notifiers, target))
        return true;
    if (!notifiers)
        return FAIL(why, PROBLEM_DENIED, PHRASE_NOTIFIER_IS_OWNERS);
    return FAIL(why, PROBLEM_NOT_FOUND, PHRASE_NO_SUCH_NOTIFIER, target);
}

bool notify_check_notifiers(const buffer *targets, const json_t *notifiers, problem *why) {
    BUFFER_EACH_WORD (target, targets)
        if (!notify_check_notifier(target, notifiers, why))
            return false;
    return true;
}

size_t notify_count_targets(const notify_settings *self) {
    size_t count = 0;
    BUFFER_EACH_WORD (target, &self->targets)
        count++;
    return count;
}

static bool asks_for(const notify_settings *self, notify_event event, bool is_for_schedule) {
    if (!self->events.data)
        return is_for_schedule ? event != NOTIFY_SUCCESS : event <= NOTIFY_FAILURE;
    BUFFER_EACH_WORD (name, &self->events)
        if (strcmp(name, NOTIFY_EVENTS[event]) == 0)
            return true;
    return false;
}

notify_event notify_choose_event(const notify_settings *self, notify_event happened, bool is_for_schedule) {
    if (happened == NOTIFY_RECOVERY && !asks_for(self, happened, is_for_schedule))
        happened = NOTIFY_SUCCESS;
    return self->targets.size && asks_for(self, happened, is_for_schedule) ? happened : NOTIFY_NOTHING;
}
