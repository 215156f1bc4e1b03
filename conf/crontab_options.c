#include "conf/crontab_options.h"

#include "conf/calendar/time_zone.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define BLANKS " \t"
#define MARK "jobd"

enum { MOST_OPTIONS = 100 };

/* The other fields are the line's own, or make no sense for a job that comes again and again. The last
 * two are here to be refused with the reason. */
static const char *const OPTIONS[] = {"name",          "tz",        "initialDelay", "overlap",    "catchUp", "jitter",
                                      "stopOnFailure", "paused",    "pool",         "priority",   "needs",   "locks",
                                      "timeout",       "killGrace", "retries",      "retryDelay", "delay",   "unique",
                                      "outputLimit",   "leftovers", "cwd",          "umask",      "env",     "envFile",
                                      "notify",        "notifyOn",  "on",           "eachNode"};

const char *crontab_options_find(const char *comment) {
    comment += 1 + strspn(comment + 1, BLANKS);
    if (strncasecmp(comment, MARK, strlen(MARK)) != 0)
        return NULL;
    comment += strlen(MARK) + strspn(comment + strlen(MARK), BLANKS);
    return *comment == ':' ? comment + 1 : NULL;
}

/* Quotes keep blanks in a word, as in a shell. False if one is not closed. */
static bool take_word(const char **at, buffer *word) {
    char quote = 0;
    for (buffer_reserve(word, 0); **at && (quote || !strchr(BLANKS, **at)); ++*at) {
        if (quote ? **at == quote : **at == '"' || **at == '\'')
            quote = quote ? 0 : **at;
        else
            buffer_add(word, *at, 1);
    }
    return !quote;
}

static const field *field_named(const char *name) {
    const field *of_rule = field_find(SCHEDULE_FIELDS, name);
    return of_rule ? of_rule : field_find(JOB_FIELDS, name);
}

/* Also as it is written on the command line. */
static const field *find_option(const char *key, problem *why) {
    buffer joined = {0};
    buffer_reserve(&joined, 0);
    for (const char *letter = key; *letter; letter++)
        buffer_add(&joined, letter, *letter != '-');
    const field *found = NULL;
    text_suggestion suggestion = {.word = key};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
        const field *each = field_named(OPTIONS[i]);
        if (strcasecmp(each->name, joined.data) == 0 || (each->option && strcasecmp(each->option, joined.data) == 0))
            found = each;
        text_suggest(&suggestion, each->name);
    }
    buffer_free(&joined);
    problem_set(why, PROBLEM_BAD_REQUEST, "a line has no option \"%.80s\"%s%s", key,
                text_suggestion_hint(&suggestion, "\"", "\"").text, text_note_no_break_space(key));
    return found;
}

static bool check_value(const char *name, const char *value, problem *why) {
    if (strcmp(name, "name") == 0)
        return field_check_name(value, why) || FAIL_AT(why, "name: ");
    if (strcmp(name, "cwd") == 0)
        return *value == '/' || FAIL_BAD(why, "cwd: must be an absolute path");
    return strcmp(name, "tz") != 0 || time_zone_check(value, why);
}

static bool add_option(crontab_options *self, char *word, problem *why) {
    char *value = word;
    const field *option = find_option(strsep(&value, "="), why);
    if (!option)
        return false;
    if (!value && option->kind != FIELD_BOOLEAN)
        return FAIL_BAD(why, "%s needs a value, as in %s=VALUE, with no blank around the =", option->name,
                        option->name);
    return check_value(option->name, value ? value : "", why) &&
           config_schedule_set(&self->settings, option->name, value ? value : "true", why);
}

static void leave_out(option_complaint *complain, void *context, problem *why) {
    problem_append(why, "; the line runs without that option");
    complain(context, why->message);
}

void crontab_options_add(crontab_options *self, const char *text, int line, option_complaint *complain, void *context) {
    if (!self->line)
        config_schedule_init(&self->settings, "", self->line = line);
    while (*(text += strspn(text, BLANKS)) && *text != '#' && self->count <= MOST_OPTIONS) {
        buffer word = {0};
        problem why;
        if (!(take_word(&text, &word) || FAIL_BAD(&why, "a quote is not closed")) ||
            !(++self->count <= MOST_OPTIONS || FAIL_BAD(&why, "a line may have at most %d options", MOST_OPTIONS)) ||
            !add_option(self, word.data, &why))
            leave_out(complain, context, &why);
        buffer_free(&word);
    }
}

json_t *crontab_options_take(crontab_options *self) {
    if (!self->line)
        return NULL;
    json_t *options = fields_to_json(SCHEDULE_FIELDS, &self->settings.rule);
    json_object_update_new(options, fields_to_json(JOB_FIELDS, &self->settings.job));
    config_schedule_free(&self->settings);
    *self = (crontab_options){.line = 0};
    return options;
}

static bool may_have(const json_t *options, const char *name, crontab_rights rights, problem *why) {
    if (rights.is_owner || !json_object_get(options, name))
        return true;
    if (!rights.is_member)
        return FAIL(why, PROBLEM_DENIED, "%s: only the members of the daemon's socketGroup may set it", name);
    if (has_text(options, name, WIDE_POOL) || integer_at(options, name) > 0)
        return FAIL(why, PROBLEM_DENIED, "%s: only the daemon's owner may give this value", name);
    return true;
}

void crontab_options_restrict(json_t *options, crontab_rights rights, option_complaint *complain, void *context) {
    static const char *const for_members[] = {"pool", "priority", "needs"};
    problem why;
    for (size_t i = 0; i < COUNT_OF(for_members); i++) {
        if (may_have(options, for_members[i], rights, &why))
            continue;
        json_object_del(options, for_members[i]);
        leave_out(complain, context, &why);
    }
    json_t *targets = json_object_get(options, "notify");
    for (size_t i = json_array_size(targets); i--;) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (!target || notify_check_notifier(target, rights.is_owner ? rights.notifiers : NULL, &why))
            continue;
        json_array_remove(targets, i);
        if (!json_array_size(targets)) /* so that the default applies */
            json_object_del(options, "notify");
        leave_out(complain, context, &why);
    }
}
