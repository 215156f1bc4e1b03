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

void usage_error(const invocation *command, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    die_with(EXIT_USAGE, "%s; see `jobctl %s%s--help`", message, command->verb ? command->verb->name : "",
             command->verb ? " " : "");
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

/* `takes_value` is set for what it finds. */
static given_option look_up(const invocation *command, const char *name, bool is_long, bool *takes_value) {
    const option *own = command->verb ? command->verb->options : NULL;
    const option *found = find_in(own, name, is_long, NULL);
    found = found ? found : find_in(COMMON_OPTIONS, name, is_long, NULL);
    *takes_value = !found || found->value;
    if (found)
        return (given_option){found->name, "", NULL};
    if (!is_long)
        usage_error(command, "unknown option -%c", *name);
    bool creates_work = command->verb && command->verb->creates_work;
    const field *tables[] = {creates_work ? JOB_FIELDS : NULL,
                             creates_work && command->verb->is_schedule ? SCHEDULE_FIELDS : NULL};
    option_name names[64];
    option_name *next_name = names;
    text_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const field *entry = tables[i]; entry && entry->name; entry++, next_name++) {
            *next_name = option_name_of(entry);
            *takes_value = entry->kind != FIELD_BOOLEAN;
            if (entry->help && strcmp(next_name->text, name) == 0)
                return (given_option){entry->name, "", tables[i] == JOB_FIELDS ? entry : NULL};
            if (entry->help)
                text_suggest(&suggestion, next_name->text);
        }
    }
    find_in(own, name, true, &suggestion);
    find_in(COMMON_OPTIONS, name, true, &suggestion);
    usage_error(command, "unknown option --%s; the nearest is --%s", name, suggestion.nearest);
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
            command->words[command->word_count++] = *arguments++;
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

int64_t parse_job_id(const invocation *command, const char *word) {
    int64_t id;
    if (!units_parse_integer(word, &id) || id < 0 || id > LARGEST_ID)
        usage_error(command, "\"%s\" is not a job id", word);
    return id;
}

void require_words(const invocation *command, size_t least, size_t most) {
    if (command->word_count > most)
        usage_error(command, "unexpected argument \"%s\"", command->words[most]);
    if (command->word_count < least)
        usage_error(command, "an argument is missing: jobctl %s %.*s", command->verb->name,
                    (int)strcspn(command->verb->usage, "\n"), command->verb->usage);
}
