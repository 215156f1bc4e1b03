#include "client/job_choice.h"

#include "client/local_time.h"
#include "client/screen/terminal.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/job_spec.h"
#include "proto/ops.h"

#include <inttypes.h>
#include <unistd.h>

#define SEPARATORS ", \t\r\n"
#define BATCH_MARK "batch:"

typedef struct {
    id_set singles;
    id_set ranges;
} named_jobs;

static json_t *newest_job(daemon_link *jobd, const char *user) {
    json_t *reply = link_call(jobd, json_pack("{sssiss*}", "op", "list", "limit", 1, "user", user));
    json_t *job = json_incref(json_array_get(json_object_get(reply, "jobs"), 0));
    json_decref(reply);
    return job;
}

static int64_t find_last(daemon_link *jobd) {
    json_t *job = newest_job(jobd, NULL);
    if (job && !geteuid() && !has_text(job, "user", "root")) { /* only root sees others' jobs */
        json_t *own = newest_job(jobd, "0");
        if (own || !link_is_to_container()) {
            json_decref(job);
            job = own;
        }
    }
    if (!job)
        die("you have no job");
    int64_t id = integer_at(job, "id");
    json_decref(job);
    return id;
}

static bool parse_id(const char *text, int64_t *id) {
    return *text != '-' && units_parse_integer(text, id) && *id <= LARGEST_ID;
}

/* It overwrites the item. */
static id_range parse_item(const invocation *command, daemon_link *jobd, char *item) {
    id_range range;
    if (strcmp(item, "last") == 0) {
        range.first = range.last = find_last(jobd);
        return range;
    }
    char *dash = strchr(item, '-');
    if (dash)
        *dash = '\0';
    bool is_valid = parse_id(item, &range.first) && parse_id(dash ? dash + 1 : item, &range.last);
    if (dash)
        *dash = '-';
    if (!is_valid)
        usage_error(command, "\"%s\" is not a job id, a range such as 10-20, or `last`", item);
    if (range.first > range.last)
        usage_error(command, "the range %s runs backwards", item);
    return range;
}

static size_t job_word_count(const invocation *command) {
    return command->verb->sets_fields ? command->words_before_separator : command->word_count;
}

static named_jobs read_words(const invocation *command, daemon_link *jobd) {
    id_set unsorted[2] = {0};
    for (size_t i = 0; i < job_word_count(command); i++) {
        const char *word = command->words[i];
        if (!word[strspn(word, SEPARATORS)])
            usage_error(command, "\"%s\" is not a job id", word);
        char *copy = memory_string(word);
        for (char *rest = copy, *item; (item = strtok_r(rest, SEPARATORS, &rest));) {
            id_set *list = &unsorted[strchr(item, '-') != NULL];
            list->ranges = memory_grow(list->ranges, list->count, sizeof(id_range));
            list->ranges[list->count++] = parse_item(command, jobd, item);
        }
        free(copy);
    }
    named_jobs named = {0};
    id_set_add_unsorted(&named.singles, unsorted[0].ranges, unsorted[0].count);
    id_set_add_unsorted(&named.ranges, unsorted[1].ranges, unsorted[1].count);
    id_set_free(&unsorted[0]);
    id_set_free(&unsorted[1]);
    return named;
}

bool job_choice_has_filter(const invocation *command) {
    for (const option *each = FILTER_OPTIONS; each->name; each++)
        if (each->value && option_is_on(command, each->name))
            return true;
    return false;
}

static void add_time(json_t *request, const invocation *command, const char *name) {
    const char *text = option_value(command, name);
    int64_t now = clock_wall_ms();
    int64_t time;
    if (!text)
        return;
    const char *last_word = strrchr(text, ' ');
    char *duration =
        memory_format("%.*s", last_word && strcasecmp(last_word, " ago") == 0 ? (int)(last_word - text) : -1, text);
    bool is_duration = units_parse_duration(duration, &time);
    free(duration);
    if (is_duration)
        time = time < now ? now - time : 0;
    else if (!local_time_parse(text, now, true, &time))
        usage_error(
            command,
            "--%s: must be a time such as 09:00, yesterday or 2027-03-28, or a duration for so long ago, not \"%s\"",
            name, text);
    json_object_set_new(request, name, field_number_to_json(FIELD_TIME, time));
}

static void add_filters(json_t *request, const invocation *command) {
    static const char *const texts[] = {"pool", "state", "name", "batch", "schedule", "grep", "user"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        link_add_option(request, command, texts[i]);
    add_time(request, command, "since");
    add_time(request, command, "until");
    if (option_is_on(command, "all-users"))
        json_object_set_new(request, "allUsers", json_true());
}

static void add_ids(json_t *request, named_jobs *named, bool with_singles) {
    if (with_singles)
        id_set_add_all(&named->ranges, &named->singles);
    if (named->ranges.count)
        json_object_set_new(request, "ids", id_set_to_json(&named->ranges));
    id_set_free(&named->ranges);
}

void job_choice_add_to(json_t *request, const invocation *command, daemon_link *jobd) {
    named_jobs named = read_words(command, jobd);
    add_filters(request, command);
    add_ids(request, &named, true);
    id_set_free(&named.singles);
}

static id_set ids_of(json_t *reply) {
    id_set ids = {0};
    id_set_from_json(&ids, json_object_get(reply, "ids"));
    json_decref(reply);
    return ids;
}

id_set job_choice_select(daemon_link *jobd, json_t *request) {
    json_object_set_new(request, "op", json_string("select"));
    return ids_of(link_call(jobd, request));
}

id_set job_choice_try_select(daemon_link *jobd, json_t *request) {
    json_object_set_new(request, "op", json_string("select"));
    return ids_of(link_try(jobd, request));
}

static void require_batch(daemon_link *jobd, const invocation *command) {
    const char *batch = option_value(command, "batch");
    if (!batch || option_is_on(command, "user") || option_is_on(command, "all-users"))
        return;
    json_t *request = json_object();
    link_add_option(request, command, "batch");
    id_set whole = job_choice_select(jobd, request);
    if (!whole.count)
        die("you have no batch \"%s\"; `jobctl batches` shows those that are kept%s", batch,
            geteuid() ? "" : ", and --user NAME names another's");
    id_set_free(&whole);
}

static id_set select_for(const invocation *command, daemon_link *jobd, const char *op, named_jobs *named) {
    bool has_filter = job_choice_has_filter(command);
    bool is_all = option_is_on(command, "all");
    const char *states = is_all ? "waiting,queued,running" : ops_find(op)->usual_states;
    /* A range stands for its ids, and these two ops take any ended job by its id. */
    if (!has_filter && !is_all && (strcmp(op, "retry") == 0 || strcmp(op, "update") == 0))
        states = NULL;
    json_t *request = json_pack("{ss*sb}", "state", states, "hold", true);
    if (is_all)
        json_object_set_new(request, "scheduled", json_boolean(option_is_on(command, "schedule")));
    if (!geteuid() && (strcmp(op, "logs") == 0 ? !option_is_on(command, "batch") : !has_filter && !is_all))
        json_object_set_new(request, "allUsers", json_true());
    add_filters(request, command);
    add_ids(request, named, has_filter);
    return job_choice_select(jobd, request);
}

job_choice job_choice_make(const invocation *command, daemon_link *jobd, const char *op) {
    bool has_filter = job_choice_has_filter(command);
    bool is_all = option_is_on(command, "all");
    if (is_all && job_word_count(command))
        usage_error(command, "give either job ids or --all");
    if (!is_all && !has_filter && !job_word_count(command))
        usage_error(command, "give job ids, or a filter such as --batch");
    named_jobs named = read_words(command, jobd);
    if (!is_all && !has_filter && !named.ranges.count)
        return (job_choice){named.singles, true};
    id_set found = select_for(command, jobd, op, &named);
    if (!found.count)
        require_batch(jobd, command);
    if (!has_filter)
        id_set_add_all(&found, &named.singles);
    /* To the other verbs, no match only means that nothing is left to do. */
    if (!found.count && !is_all &&
        (strcmp(op, "update") == 0 || (strcmp(op, "wait") == 0 && !option_is_on(command, "state"))))
        die("no job matches%s", command->verb->sets_fields ? "; " JOB_CHOICE_FILTERS_ONLY_CHOOSE : "");
    /* A job that asks for all does not mean itself. */
    job_choice choice = {0};
    id_range itself = {link_calling_job(), link_calling_job()};
    id_set_add_others(&choice.ids, &found, &(id_set){&itself, itself.first != UNSET});
    id_set_free(&found);
    id_set_free(&named.singles);
    return choice;
}

int64_t job_choice_one(const invocation *command, daemon_link *jobd, const char *word) {
    char *item = memory_string(word ? word : "last");
    id_range range = parse_item(command, jobd, item);
    if (range.first != range.last)
        usage_error(command, "%s takes one job", command->verb->name);
    free(item);
    return range.first;
}

static id_set jobs_of_batch(daemon_link *jobd, const char *name) {
    id_set ids = job_choice_select(jobd, json_pack("{so}", "batch", text_to_json(name, strlen(name))));
    if (!ids.count)
        die("you have no batch \"%s\"; `jobctl batches` shows those that are kept", name);
    return ids;
}

void job_choice_add_parents(const invocation *command, const char *text, buffer *ids) {
    daemon_link jobd = {0};
    char *copy = memory_string(text);
    if (!text[strspn(text, SEPARATORS)])
        usage_error(command, "\"%s\" is not a job id", text);
    for (char *rest = copy; *(rest += strspn(rest, SEPARATORS));) {
        bool is_batch = strncmp(rest, BATCH_MARK, strlen(BATCH_MARK)) == 0;
        char *item = strtok_r(rest, is_batch ? "," : SEPARATORS, &rest);
        id_set named = is_batch ? jobs_of_batch(&jobd, item + strlen(BATCH_MARK)) : (id_set){0};
        id_range range = is_batch ? (id_range){0} : parse_item(command, &jobd, item);
        if (!is_batch)
            id_set_add_range(&named, range.first, range.last);
        if (id_set_size(&named) > MOST_JOBS_IN_A_REQUEST)
            die("%s names %" PRId64 " jobs, and a job may wait for %d", item, id_set_size(&named),
                MOST_JOBS_IN_A_REQUEST);
        ID_SET_EACH (id, &named)
            buffer_add(ids, &id, sizeof id);
        id_set_free(&named);
    }
    free(copy);
    link_close(&jobd);
}
