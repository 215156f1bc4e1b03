/* Tables that describe a struct's members, so that one entry serves JSON, the config file, options and help.
 * Any thread. A record starts with fields_init and ends with fields_free. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"
#include "proto/base/units.h"

#define LONGEST_NAME 40
#define MOST_LABELS 64

/* Built-in pools, whose names no user can take. The first is for batches that may run more jobs than the default pool.
 */
#define WIDE_POOL "default+"
#define NOTICE_POOL "notices+"

typedef enum {
    /* Held as int64_t, UNSET when absent. */
    FIELD_INTEGER,
    FIELD_BOOLEAN,
    FIELD_DURATION,
    FIELD_SIZE,
    FIELD_TIME,
    FIELD_UMASK,
    FIELD_CHOICE,
    /* Held as a buffer. */
    FIELD_NAME,  /* of a pool */
    FIELD_TEXT,  /* any bytes but NUL */
    FIELD_DATA,  /* any bytes */
    FIELD_NEEDS, /* a text of needs.h */
    FIELD_WORDS,
    FIELD_LABELS, /* words, sorted and each once */
    FIELD_ENVIRONMENT,
    FIELD_IDS, /* an array of int64_t */
    /* Held as a reference to a json_t. */
    FIELD_OBJECT,
    FIELD_ARRAY,
} field_kind;

/* Who acts on a field in a cluster. One that says neither is refused there. */
enum { CLUSTER_QUEUE = 1, CLUSTER_NODE = 2 };

typedef struct {
    const char *name; /* NULL ends a table */
    field_kind kind;
    size_t offset;
    int64_t minimum; /* for text, bounds on the length */
    int64_t maximum;
    const char *help;
    bool may_be_unbounded;
    const char *const *choices; /* ends with NULL */
    const char *option;         /* on the command line, where that is not its name */
    const char *usual;          /* its default, as a user would write it */
    const char *column;         /* in the daemon's table of jobs, unless it is stored in a way of its own */
    unsigned in_cluster;
    bool is_unlisted; /* `jobctl show` gives it no line of its own */
    /* For labels that may hold commas, so that a file repeats their key. */
    bool (*check_label)(const char *label, problem *why);
    size_t most_labels;     /* 0 for MOST_LABELS */
    const char *value_name; /* in the help, where its kind would say too little */
} field;

static inline bool field_is_number(const field *self) {
    return self->kind <= FIELD_CHOICE;
}

static inline bool field_is_text(const field *self) {
    return self->kind == FIELD_NAME || self->kind == FIELD_TEXT || self->kind == FIELD_NEEDS;
}

static inline void *field_member(const field *self, const void *record) {
    return (char *)record + self->offset;
}

const field *field_find(const field *table, const char *name);

/* For files and command lines: any letter case. An unknown name is an error that gives the nearest one. */
const field *field_find_loosely(const field *table, const char *name, const char *what, problem *why);

bool field_is_set(const field *self, const void *record);

/* Replaces the member; JSON's null clears it. The error starts with the field's name. */
bool field_parse(const field *self, void *record, const json_t *value, problem *why);
bool field_parse_text(const field *self, void *record, const char *text, problem *why);
/* Adds one label, or with `choices` several with commas between. An error leaves the member as it was. */
bool field_add_label(const field *self, void *record, const char *text, problem *why);

/* A new reference, in the form that replies use; null when the member is not set. */
json_t *field_to_json(const field *self, const void *record);

void fields_init(const field *table, void *record);
void fields_free(const field *table, void *record);

/* Starts a record with the table's defaults. */
void fields_init_with_defaults(const field *table, void *record);

/* Fails, with its name, for a member that is set and that a cluster would not act on. */
bool fields_check_for_cluster(const field *table, const void *record, problem *why);

bool fields_parse(const field *table, void *record, const json_t *object, const char *what, problem *why);

/* A new object of the members that are set. */
json_t *fields_to_json(const field *table, const void *record);

/* Gives `record` the members of `defaults` that it lacks. The first copies them; the second only points to them, so
 * that its record must not be freed. */
void fields_copy_missing(const field *table, void *record, const void *defaults);
void fields_borrow_missing(const field *table, void *record, const void *defaults);

/* Of a pool. */
bool field_check_name(const char *name, problem *why);

/* Numbers in the form that replies use: null for UNSET, "unbounded" for UNBOUNDED. */
json_t *field_number_to_json(field_kind kind, int64_t value);
