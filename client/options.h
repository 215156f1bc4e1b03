/* A command line, read by one verb's rules. Wrong usage ends the program. */
#pragma once

#include "proto/field.h"

typedef struct {
    const char *name;  /* as typed, without the dashes; NULL ends a list */
    const char *value; /* its name in the help; NULL for a switch */
    const char *help;
    char letter;
} option;

typedef struct invocation invocation;

/* What a verb's words are, for completion. */
typedef enum { WORDS_OTHER, WORDS_FILES, WORDS_JOB, WORDS_JOBS, WORDS_POOL, WORDS_SCHEDULE, WORDS_NODE } words_kind;

/* When a verb that creates no work starts the user's daemon. */
typedef enum { AUTOSTART_WITH_STATE, AUTOSTART_ALWAYS, AUTOSTART_NEVER } autostart_rule;

typedef struct {
    const char *name; /* two words for those in a group */
    const char *alias;
    int (*run)(const invocation *command);
    const char *usage; /* one form a line */
    const char *summary;
    const char *example;
    const option *options;
    bool creates_work;   /* and takes a job's fields as options */
    bool takes_command;  /* so options end at the first word */
    bool is_schedule;    /* a name comes before the command, and a schedule's fields are options too */
    bool sets_fields;    /* it takes a job's fields as options, and creates no work */
    bool takes_sources;  /* so options end at ::: */
    words_kind words;    /* with WORDS_JOBS it takes the filters too */
    const char *heading; /* in the list of verbs, from this one on */
    autostart_rule autostart;
    bool sends_secrets; /* such as the environment, though it creates no work */
    const char *op;     /* for a handler that several verbs share */
    bool needs_word;    /* likewise */
} verb;

typedef struct {
    const char *name;
    const char *value;      /* "" for a switch */
    const field *job_field; /* if it is one */
} given_option;

struct invocation {
    const verb *verb;
    const char *typed_name;
    bool is_for_system; /* unless a socket is named */
    given_option *given;
    size_t given_count;
    char **words;
    size_t word_count;
    bool has_separator;            /* "--" stood before the first word */
    size_t words_before_separator; /* all, if there was none */
};

/* The options that every verb takes. */
extern const option COMMON_OPTIONS[];

extern const option FILTER_OPTIONS[];

/* The verb's own options, its filters and the common ones; and the tables of fields that are options too. Any may be
 * NULL. */
enum { OPTION_LISTS = 3, OPTION_TABLES = 2 };
const option *options_list_of(const verb *chosen, size_t index);
const field *options_table_of(const verb *chosen, size_t index);
/* False for a field that has no option, or whose name a filter has taken. */
bool options_offer_field(const verb *chosen, const field *entry);

bool options_has_long(const verb *chosen, const char *name);

/* :::, ::::, :::+ or ::::+. */
bool options_is_source_mark(const char *word);

/* Adds to `command`. Without a verb it stops at the first word. Returns where it stopped. */
char **options_parse(invocation *command, char **arguments);

/* The last value given, or NULL. */
const char *option_value(const invocation *command, const char *name);
bool option_is_on(const invocation *command, const char *name);

/* UNSET if it was not given. */
int64_t option_number(const invocation *command, const char *name, field_kind kind);

void require_words(const invocation *command, size_t least, size_t most);
_Noreturn void usage_error(const invocation *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

typedef struct {
    char text[32];
} option_name;

/* "retry-delay" for retryDelay. */
option_name option_name_of(const field *job_field);
