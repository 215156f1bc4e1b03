#include "client/completion.h"

#include "client/link.h"
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "conf/calendar/schedule_rule.h"
#include "proto/base/memory.h"
#include "proto/exchange.h"
#include "proto/job_spec.h"
#include "proto/job_state.h"
#include "proto/ops.h"
#include "proto/pool_settings.h"

enum { PATIENCE_MS = 500, MOST_JOBS = 50 };

/* The command line so far. */
static struct {
    const char *typed;
    buffer verb_name;
    invocation command;
    given_option given;
    size_t argument_count;
    bool has_passed_options;
} line;

static void offer(const char *prefix, const char *word, const char *description) {
    char *whole = memory_format("%s%s", prefix, word);
    if (strncmp(whole, line.typed, strlen(line.typed)) == 0)
        printf("%s\t%s\n", whole, description);
    free(whole);
}

static void offer_all(const char *prefix, const char *const *words) {
    for (; words && *words; words++)
        offer(prefix, *words, "");
}

/* It starts no daemon, and waits for none. */
static json_t *ask(json_t *request) {
    link_choose_daemon(&line.command);
    exchange daemon = {.path = link_socket_path() ? link_socket_path() : "", .patience_ms = PATIENCE_MS};
    json_t *reply = exchange_ask(&daemon, request);
    exchange_close(&daemon);
    return reply;
}

static void offer_pools(const char *prefix) {
    json_t *stats = ask(json_pack("{ss}", "op", "stats"));
    const char *name;
    const json_t *pool;
    json_object_foreach (json_object_get(stats, "pools"), name, pool)
        offer(prefix, name, "");
    json_decref(stats);
}

static void offer_names(const char *prefix, const char *op, const char *member) {
    json_t *reply = ask(json_pack("{ss}", "op", op));
    size_t index;
    const json_t *each;
    json_array_foreach (json_object_get(reply, member), index, each)
        if (!strpbrk(text_at(each, "name"), "\t\n\033"))
            offer(prefix, text_at(each, "name"), "");
    json_decref(reply);
}

static void offer_jobs(const char *prefix, const char *states) {
    json_t *reply = ask(json_pack("{sssiss*}", "op", "list", "limit", MOST_JOBS, "state", states));
    size_t index;
    const json_t *job;
    json_array_foreach (json_object_get(reply, "jobs"), index, job) {
        buffer id = {0};
        buffer description = {0};
        describe_value(&id, json_object_get(job, "id"));
        buffer_format(&description, "%s: ", text_at(job, "state"));
        describe_program(&description, job);
        offer(prefix, id.data, description.data);
        buffer_free(&id);
        buffer_free(&description);
    }
    json_decref(reply);
}

typedef void option_visitor(const option *each, const field *source, void *context);

static void visit_options(option_visitor *visit, void *context) {
    const verb *chosen = line.command.verb;
    for (size_t i = 0; i < OPTION_LISTS; i++)
        for (const option *each = options_list_of(chosen, i); each && each->name; each++)
            visit(each, NULL, context);
    for (size_t i = 0; i < OPTION_TABLES; i++)
        for (const field *each = options_table_of(chosen, i); each && each->name; each++)
            if (options_offer_field(chosen, each))
                visit(&(option){option_name_of(each).text, each->kind == FIELD_BOOLEAN ? NULL : "", each->help, 0},
                      each, context);
}

static void offer_option(const option *each, const field *source, void *unused) {
    (void)source, (void)unused;
    offer("--", each->name, each->help);
}

typedef struct {
    const char *word;
    option_name name; /* empty unless it is known */
    bool takes_value;
    const char *const *choices;
} option_search;

static void match_option(const option *each, const field *source, void *context) {
    option_search *search = context;
    size_t length = strcspn(search->word + 2, "=");
    bool matches = search->word[1] == '-'
                       ? strlen(each->name) == length && !strncmp(each->name, search->word + 2, length)
                       : each->letter == search->word[1];
    if (!matches || *search->name.text)
        return;
    snprintf(search->name.text, sizeof search->name.text, "%s", each->name);
    search->takes_value = each->value != NULL;
    search->choices = source ? source->choices : NULL;
}

static option_search find_option(const char *word) {
    option_search search = {.word = word};
    visit_options(match_option, &search);
    return search;
}

static int offer_values(const char *prefix, const option_search *of) {
    const char *name = of->name.text;
    bool names_parents = strncmp(name, "after", strlen("after")) == 0;
    if (names_parents && line.typed[strlen(prefix)] == 'b') {
        char *with_mark = memory_format("%sbatch:", prefix);
        offer_names(with_mark, "batch.list", "batches");
        free(with_mark);
    } else if (strcmp(name, "pool") == 0 || strcmp(name, "to-pool") == 0)
        offer_pools(prefix);
    else if (strcmp(name, "batch") == 0)
        offer_names(prefix, "batch.list", "batches");
    else if (strcmp(name, "schedule") == 0)
        offer_names(prefix, "schedule.list", "schedules");
    else if (names_parents || strcmp(name, "before") == 0)
        offer_jobs(prefix, NULL);
    else
        offer_all(prefix, strcmp(name, "state") == 0 ? JOB_STATE_NAMES : of->choices);
    return strcmp(name, "socket") == 0 || strcmp(name, "cwd") == 0 || strcmp(name, "stdin") == 0;
}

static void offer_verbs(void) {
    size_t skipped = line.verb_name.size;
    char last[32] = "";
    for (const verb *each = VERBS; each->name; each++) {
        if (skipped && strncmp(each->name, line.verb_name.data, skipped) != 0)
            continue;
        char word[sizeof last];
        snprintf(word, sizeof word, "%.*s", (int)strcspn(each->name + skipped, " "), each->name + skipped);
        if (strcmp(word, last) != 0)
            offer("", word, each->name[skipped + strlen(word)] ? "" : each->summary);
        memcpy(last, word, sizeof last);
    }
}

static void offer_settings(void) {
    static const char *const booleans[] = {"true", "false", NULL};
    for (const field *setting = POOL_FIELDS; setting->name; setting++) {
        char *prefix = memory_format("%s=", setting->name);
        if (strchr(line.typed, '='))
            offer_all(prefix, setting->kind == FIELD_BOOLEAN ? booleans : setting->choices);
        else
            offer(prefix, "", setting->help ? setting->help : "");
        free(prefix);
    }
}

static const char *states_for(const verb *chosen) {
    const op_form *form = chosen->run == verb_retry ? NULL : ops_find(chosen->name);
    return chosen->run == verb_signal ? "running" : form ? form->usual_states : NULL;
}

static int offer_arguments(const verb *chosen) {
    static const char *const signals[] = {"HUP", "INT", "QUIT", "KILL", "USR1", "USR2", "TERM", "STOP", "CONT", NULL};
    bool is_first = !line.argument_count;
    if (chosen->creates_work || chosen->words == WORDS_FILES)
        return 1;
    if (chosen->run == verb_signal && is_first)
        offer_all("", signals);
    else if (chosen->run == verb_signal || chosen->words == WORDS_JOBS || (chosen->words == WORDS_JOB && is_first))
        offer_jobs("", states_for(chosen));
    else if (chosen->words == WORDS_POOL && is_first)
        offer_pools("");
    else if (chosen->words == WORDS_SCHEDULE && is_first)
        offer_names("", "schedule.list", "schedules");
    else if (chosen->words == WORDS_NODE && is_first)
        offer_names("", "node.list", "nodes");
    if (chosen->run == verb_pool_set && (!is_first || *line.typed))
        offer_settings();
    return 0;
}

static void take_word(const char *word) {
    const verb *chosen = line.command.verb;
    if (chosen) {
        line.argument_count++;
        line.has_passed_options |= chosen->takes_command && line.argument_count > chosen->is_schedule;
        return;
    }
    buffer_add_text(&line.verb_name, word);
    for (const verb *each = VERBS; each->name; each++)
        if (!strcmp(each->name, line.verb_name.data) || (each->alias && !strcmp(each->alias, line.verb_name.data)))
            line.command.verb = each;
    buffer_add_text(&line.verb_name, " ");
}

/* The last option that chooses the daemon. */
static void remember(const option_search *found, const char *value) {
    for (const option *each = COMMON_OPTIONS; each->name; each++) {
        if (strcmp(each->name, found->name.text) == 0 && strcmp(each->name, "json") != 0) {
            line.given = (given_option){each->name, value, NULL};
            line.command.given_count = 1;
        }
    }
}

static bool is_option(const char *word) {
    return !line.has_passed_options && word[0] == '-' && word[1];
}

int completion_print(char **words, size_t count) {
    line.typed = words[--count];
    line.command.given = &line.given;
    for (size_t i = 0; i < count; i++) {
        if (!is_option(words[i])) {
            take_word(words[i]);
            continue;
        }
        line.has_passed_options = strcmp(words[i], "--") == 0;
        option_search found = find_option(words[i]);
        const char *attached = words[i][1] == '-' ? strchr(words[i], '=') : words[i][2] ? words[i] + 1 : NULL;
        if (found.takes_value && !attached && i + 1 == count)
            return line.command.verb ? offer_values("", &found) : 1;
        remember(&found, attached ? attached + 1 : found.takes_value ? words[++i] : "");
    }
    if (is_option(line.typed) && strchr(line.typed, '=') && line.command.verb) {
        option_search found = find_option(line.typed);
        char prefix[sizeof found.name + 4];
        snprintf(prefix, sizeof prefix, "--%s=", found.name.text);
        return offer_values(prefix, &found);
    }
    if (!line.has_passed_options && *line.typed == '-')
        visit_options(offer_option, NULL);
    else if (line.command.verb)
        return offer_arguments(line.command.verb);
    else
        offer_verbs();
    return 0;
}
