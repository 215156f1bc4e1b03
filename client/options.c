#include "client/options.h"

#include "client/screen/terminal.h"
#include "conf/calendar/schedule_rule.h"
#include "proto/base/id_set.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/job_spec.h"

#include <ctype.h>
#include <stdarg.h>

const option COMMON_OPTIONS[] = {
    {"socket", "PATH", "the daemon's socket (default: $JOBD_SOCKET, else your own daemon's)", 0},
    {"system", NULL, "use the system's daemon", 0},
    {"cluster", NULL, "use the queue that this host shares with others", 0},
    {"json", NULL, "print JSON", 0},
    {"help", NULL, "print this help", 'h'},
    {0},
};

const option FILTER_OPTIONS[] = {
    {"pool", "NAME", "only jobs in this pool", 0},
    {"state", "STATE,...", "only jobs in these states", 0},
    {"name", "NAME", "only jobs with this name", 0},
    {"batch", "NAME", "only jobs of this batch", 0},
    {"schedule", "NAME", "only jobs that this schedule fired", 0},
    {"grep", "TEXT", "only jobs with this in their name or command, in any letter case", 0},
    {"since", "TIME", "only jobs submitted since then, such as 2h, 09:00 or yesterday", 0},
    {"until", "TIME", "only jobs submitted before then", 0},
    {"user", "NAME", "only this user's jobs", 0},
    {"all-users", NULL, "every user's jobs (the daemon's owner only)", 0},
    {0},
};

const option *options_list_of(const verb *chosen, size_t index) {
    const option *lists[OPTION_LISTS] = {chosen ? chosen->options : NULL,
                                         chosen && chosen->words == WORDS_JOBS ? FILTER_OPTIONS : NULL, COMMON_OPTIONS};
    return lists[index];
}

const field *options_table_of(const verb *chosen, size_t index) {
    if (!chosen)
        return NULL;
    return index                                         ? (chosen->is_schedule ? SCHEDULE_FIELDS : NULL)
           : chosen->creates_work || chosen->sets_fields ? JOB_FIELDS
                                                         : NULL;
}

bool options_offer_field(const verb *chosen, const field *entry) {
    for (const option *each = FILTER_OPTIONS; chosen->sets_fields && each->name; each++)
        if (strcmp(each->name, entry->name) == 0)
            return false;
    if (strcmp(entry->name, "eachNode") == 0)
        return !chosen->sets_fields && !chosen->takes_sources;
    return entry->help != NULL;
}

void usage_error(const invocation *command, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    die_with(EXIT_USAGE, "%s%s; see `jobctl %s%s--help`", message, text_note_no_break_space(message),
             command->verb ? command->verb->name : "", command->verb ? " " : "");
}

option_name option_name_of(const field *job_field) {
    option_name name = {""};
    char *out = name.text;
    for (const char *letter = job_field->option ? job_field->option : job_field->name; *letter; letter++) {
        if (isupper((unsigned char)*letter))
            *out++ = '-';
        *out++ = (char)tolower((unsigned char)*letter);
    }
    return name;
}

static const option *find_in(const option *list, const char *name, bool is_long, text_suggestion *suggestion) {
    for (; list && list->name; list++) {
        if (is_long ? strcmp(list->name, name) == 0 : list->letter == *name)
            return list;
        if (suggestion)
            text_suggest(suggestion, list->name);
    }
    return NULL;
}

bool options_has_long(const verb *chosen, const char *name) {
    for (size_t i = 0; i < OPTION_LISTS; i++)
        if (find_in(options_list_of(chosen, i), name, true, NULL))
            return true;
    for (const field *entry = options_table_of(chosen, 0); entry && entry->name; entry++)
        if (entry->help && strcmp(option_name_of(entry).text, name) == 0)
            return true;
    return false;
}

bool options_is_source_mark(const char *word) {
    size_t colons = strspn(word, ":");
    return (colons == 3 || colons == 4) && !word[colons + (word[colons] == '+')];
}

/* `takes_value` is set for what it finds. */
static given_option look_up(const invocation *command, const char *name, bool is_long, bool *takes_value) {
    text_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < OPTION_LISTS; i++) {
        const option *found = find_in(options_list_of(command->verb, i), name, is_long, NULL);
        *takes_value = found && found->value;
        if (found)
            return (given_option){found->name, "", NULL};
    }
    if (!is_long)
        usage_error(command, "unknown option -%c", *name);
    option_name names[64];
    option_name *next_name = names;
    for (size_t i = 0; i < OPTION_TABLES; i++) {
        const field *table = options_table_of(command->verb, i);
        for (const field *entry = table; entry && entry->name; entry++, next_name++) {
            *next_name = option_name_of(entry);
            *takes_value = entry->kind != FIELD_BOOLEAN;
            if (entry->help && strcmp(next_name->text, name) == 0)
                return (given_option){entry->name, "true", table == JOB_FIELDS ? entry : NULL};
            if (entry->help)
                text_suggest(&suggestion, next_name->text);
        }
    }
    for (size_t i = 0; i < OPTION_LISTS; i++)
        find_in(options_list_of(command->verb, i), name, true, &suggestion);
    usage_error(command, "unknown option --%s%s", name, text_suggestion_hint(&suggestion, "--", "").text);
}

static char **take_option(invocation *command, char **arguments) {
    const char *typed = *arguments++;
    bool is_long = typed[1] == '-';
    const char *start = typed + 1 + is_long;
    size_t length = is_long ? strcspn(start, "=") : 1;
    const char *attached = start[length] ? start + length + is_long : NULL;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)length, start);
    bool takes_value;
    given_option given = look_up(command, name, is_long, &takes_value);
    if (!is_long && !takes_value && attached) {
        /* More switches follow in the same word, as in -ir. */
        *--arguments += 1;
        **arguments = '-';
        attached = NULL;
    }
    takes_value = takes_value || (given.job_field && attached); /* as in --paused=false */
    if (takes_value)
        given.value = attached ? attached : *arguments++;
    if (takes_value ? !given.value : attached != NULL)
        usage_error(command, takes_value ? "%s needs a value" : "%s: that option takes no value", typed);
    command->given = memory_grow(command->given, command->given_count, sizeof given);
    command->given[command->given_count++] = given;
    return arguments;
}

char **options_parse(invocation *command, char **arguments) {
    for (bool takes_options = true; *arguments;) {
        if (takes_options && strcmp(*arguments, "--") == 0) {
            command->has_separator = command->word_count <= (command->verb && command->verb->is_schedule);
            takes_options = false;
            arguments++;
        } else if (takes_options && (*arguments)[0] == '-' && (*arguments)[1]) {
            arguments = take_option(command, arguments);
        } else if (command->verb) {
            command->words = memory_grow(command->words, command->word_count, sizeof *command->words);
            takes_options = takes_options && !(command->verb->takes_sources && options_is_source_mark(*arguments));
            command->words[command->word_count++] = *arguments++;
            command->words_before_separator += takes_options;
            takes_options =
                takes_options && !(command->verb->takes_command && command->word_count > command->verb->is_schedule);
        } else {
            break;
        }
    }
    return arguments;
}

const char *option_value(const invocation *command, const char *name) {
    for (size_t i = command->given_count; i--;)
        if (strcmp(command->given[i].name, name) == 0)
            return command->given[i].value;
    return NULL;
}

bool option_is_on(const invocation *command, const char *name) {
    return option_value(command, name) != NULL;
}

int64_t option_number(const invocation *command, const char *name, field_kind kind) {
    const char *text = option_value(command, name);
    int64_t number = UNSET;
    problem why;
    if (text && !field_parse_text(&(field){name, kind, 0, 0, LARGEST_ID, .help = NULL}, &number, text, &why))
        usage_error(command, "--%s", why.message);
    return number;
}

void require_words(const invocation *command, size_t least, size_t most) {
    if (command->word_count > most)
        usage_error(command, "unexpected argument \"%s\"", command->words[most]);
    if (command->word_count < least)
        usage_error(command, "an argument is missing: jobctl %s %.*s", command->verb->name,
                    (int)strcspn(command->verb->usage, "\n"), command->verb->usage);
}
