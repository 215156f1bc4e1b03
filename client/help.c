#include "client/help.h"

#include "client/verbs.h"
#include "conf/calendar/schedule_rule.h"
#include "proto/base/memory.h"
#include "proto/job_spec.h"
#include "proto/pool_settings.h"

static void print_entry(FILE *out, const buffer *term, const char *help) {
    enum { TERM_WIDTH = 24 };
    if (term->size > TERM_WIDTH)
        fprintf(out, "  %s\n  %*s %s\n", term->data, TERM_WIDTH, "", help);
    else
        fprintf(out, "  %-*s %s\n", TERM_WIDTH, term->data, help);
}

static void print_options(FILE *out, const option *list) {
    for (; list && list->name; list++) {
        buffer term = {0};
        if (list->letter)
            buffer_format(&term, "-%c, ", list->letter);
        buffer_format(&term, "--%s %s", list->name, list->value ? list->value : "");
        print_entry(out, &term, list->help);
        buffer_free(&term);
    }
}

static void add_value_name(buffer *out, const field *entry) {
    static const char *const names[] = {
        [FIELD_INTEGER] = "N",        [FIELD_BOOLEAN] = "true|false", [FIELD_DURATION] = "DURATION",
        [FIELD_SIZE] = "SIZE",        [FIELD_TIME] = "TIME",          [FIELD_UMASK] = "MASK",
        [FIELD_CHOICE] = "",          [FIELD_NAME] = "NAME",          [FIELD_TEXT] = "TEXT",
        [FIELD_DATA] = "FILE",        [FIELD_ENVIRONMENT] = "K=V",    [FIELD_IDS] = "JOBS",
        [FIELD_NEEDS] = "NAME=N,...", [FIELD_LABELS] = "NAME"};
    buffer_add_text(out, entry->value_name ? entry->value_name : names[entry->kind]);
    for (const char *const *choice = entry->choices; !entry->value_name && choice && *choice; choice++)
        buffer_format(out, "%s%s", choice == entry->choices ? "" : "|", *choice);
}

static void print_fields(const char *title, const field *table, const verb *as_options) {
    printf("\n%s:\n", title);
    for (; table->name; table++) {
        if (as_options ? !options_offer_field(as_options, table) : !table->help)
            continue;
        buffer term = {0};
        if (as_options)
            buffer_format(&term, "--%s ", option_name_of(table).text);
        else
            buffer_format(&term, "%s=", table->name);
        if (!as_options || table->kind != FIELD_BOOLEAN)
            add_value_name(&term, table);
        char *help = memory_format(table->usual ? "%s (default: %s)" : "%s", table->help, table->usual);
        print_entry(stdout, &term, help);
        free(help);
        buffer_free(&term);
    }
}

void help_print_verbs(FILE *out, const char *prefix) {
    fprintf(out, "usage: jobctl [--socket PATH | --system | --cluster] %s%sVERB ...\n\n", prefix, *prefix ? " " : "");
    for (const verb *each = VERBS; each->name; each++) {
        if (each->heading && !*prefix)
            fprintf(out, "%s%s:\n", each == VERBS ? "" : "\n", each->heading);
        if (strncmp(each->name, prefix, strlen(prefix)) == 0)
            fprintf(out, "  %-16s %s\n", each->name, each->summary);
    }
    fputs("\n`jobctl VERB --help` tells more, and `jobctl --version` the version.\nTo begin: jobctl run 'echo hello'\n",
          out);
}

void help_print_verb(const verb *self) {
    const char *lead = "usage:";
    for (const char *form = self->usage; form; lead = "      ") {
        const char *end = strchr(form, '\n');
        printf("%s jobctl %s %.*s\n", lead, self->name, (int)strcspn(form, "\n"), form);
        form = end ? end + 1 : NULL;
    }
    printf("\n%s.\n", self->summary);
    if (self->alias)
        printf("Also called `%s`.\n", self->alias);
    printf("\nExample:\n  %s\n\nOptions:\n", self->example);
    print_options(stdout, self->options);
    print_options(stdout, COMMON_OPTIONS);
    if (self->words == WORDS_JOBS) {
        puts("\nJOBS are ids, ranges such as 10-20, `last`, or these filters:");
        print_options(stdout, FILTER_OPTIONS);
    }
    if (self->is_schedule)
        print_fields("A schedule's options", SCHEDULE_FIELDS, self);
    if (self->creates_work || self->sets_fields)
        print_fields("A job's options", JOB_FIELDS, self);
    if (self->run == verb_pool_set)
        print_fields("Settings", POOL_FIELDS, NULL);
}
