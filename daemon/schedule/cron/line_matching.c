#include "daemon/schedule/cron/line_matching.h"

#include "daemon/os/log.h"
#include "daemon/store/store.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <inttypes.h>

/* A line of the scan, or a stored one. */
typedef struct line {
    char name[LONGEST_NAME + 1];
    bool is_named; /* by an option */
    int64_t id;    /* for a line of the scan, its place there */
    int64_t uid;
    buffer file;
    buffer time;
    buffer command;
    struct line *match;
} line;

typedef struct {
    line *items;
    size_t count;
} line_list;

/* What two lines of one file must share, from the most certain to the least. */
typedef enum { SAME_NAME, SAME_TEXT, SAME_BUT_FOR_BLANKS, SAME_COMMAND, SAME_TIME, LIKENESS_COUNT } likeness;

static line *add_line(line_list *list, const schedule_row *row) {
    list->items = memory_grow(list->items, list->count, sizeof *list->items);
    line *added = &list->items[list->count++];
    *added = (line){.id = row->id, .uid = row->uid, .is_named = has_text(row->definition, "name", row->name)};
    memcpy(added->name, row->name, sizeof added->name);
    const json_t *job = json_object_get(row->definition, "job");
    const json_t *command = json_object_get(job, "command");
    buffer_add_text(&added->file, row->file.data);
    buffer_add_text(&added->time, text_at(json_object_get(row->definition, "rule"), "cron"));
    text_from_json(command ? command : json_array_get(json_object_get(job, "argv"), 2), &added->command);
    return added;
}

static void free_lines(line_list *list) {
    for (line *each = list->items; each < list->items + list->count; each++) {
        buffer_free(&each->file);
        buffer_free(&each->time);
        buffer_free(&each->command);
    }
    free(list->items);
}

/* False for a line that this likeness does not apply to. */
static bool make_key(const line *self, likeness kind, buffer *key) {
    buffer_truncate(key, 0);
    if (self->match || (kind == SAME_NAME && !self->is_named) || (kind == SAME_TIME && self->is_named))
        return false;
    bool is_whole = kind == SAME_TEXT || kind == SAME_BUT_FOR_BLANKS;
    buffer_format(key, "%s\n%" PRId64 "\n%s\n", self->file.data, is_whole ? self->uid : 0,
                  kind == SAME_NAME      ? self->name
                  : kind == SAME_COMMAND ? ""
                                         : self->time.data);
    for (const char *at = self->command.data; (is_whole || kind == SAME_COMMAND) && at && *at;) {
        size_t length = strcspn(at, kind == SAME_TEXT ? "" : " \t");
        buffer_add(key, at, length);
        at += length + strspn(at + length, " \t");
    }
    return true;
}

/* By key, the places of the lines that have no match yet. */
static json_t *group(const line_list *list, likeness kind) {
    json_t *groups = json_object();
    buffer key = {0};
    for (size_t i = 0; i < list->count; i++) {
        if (!make_key(&list->items[i], kind, &key))
            continue;
        if (!json_object_get(groups, key.data))
            json_object_set_new_nocheck(groups, key.data, json_array());
        json_array_append_new(json_object_get(groups, key.data), json_integer((json_int_t)i));
    }
    buffer_free(&key);
    return groups;
}

/* Lines that are wholly alike are paired in their order. Any lesser likeness must be unique. */
static void pair(line_list *wanted, line_list *stored, likeness kind) {
    json_t *new_groups = group(wanted, kind);
    json_t *old_groups = json_object_size(new_groups) ? group(stored, kind) : NULL;
    const char *key;
    const json_t *old_places;
    json_object_foreach (old_groups, key, old_places) {
        const json_t *new_places = json_object_get(new_groups, key);
        if (kind > SAME_BUT_FOR_BLANKS && (json_array_size(new_places) > 1 || json_array_size(old_places) > 1))
            continue;
        for (size_t i = 0; i < json_array_size(new_places) && i < json_array_size(old_places); i++) {
            line *new_line = &wanted->items[json_integer_value(json_array_get(new_places, i))];
            new_line->match = &stored->items[json_integer_value(json_array_get(old_places, i))];
            new_line->match->match = new_line;
        }
    }
    json_decref(new_groups);
    json_decref(old_groups);
}

/* Those that nothing has taken by their name, and that are not merely passed over for now. */
static line_list load_stored(const schedule_scan *scan, const id_set *taken) {
    line_list stored = {0};
    id_set all = {0};
    store_schedules_select(UNSET, &all);
    ID_SET_EACH (id, &all) {
        schedule_row row;
        if (id_set_contains(taken, id) || store_schedule_origin(id) != ORIGIN_CRONTAB || !store_schedule_load(id, &row))
            continue;
        if (!scan_has_passed_over(scan, &row, &(problem){0}))
            add_line(&stored, &row);
        store_schedule_free(&row);
    }
    id_set_free(&all);
    return stored;
}

/* False if it is in the set already. */
static bool take_name(json_t *names, int64_t uid, const char *name) {
    char key[LONGEST_NAME + 24];
    snprintf(key, sizeof key, "%" PRId64 " %s", uid, name);
    return !json_object_get(names, key) && json_object_set_new(names, key, json_true()) == 0;
}

/* Gives the row the name of its option, unless a schedule that was added by hand has that. */
static void use_own_name(schedule_row *row) {
    const char *name = text_at(row->definition, "name");
    int64_t holder = *name ? store_schedule_named(row->uid, name) : UNSET;
    bool is_taken = holder != UNSET && store_schedule_origin(holder) == ORIGIN_ADDED;
    if (is_taken)
        store_log_for(row->uid, LOG_ERR,
                      "%s:%" PRId64 ": name: there is a schedule %s already; the line runs without that option",
                      row->file.data, row->line, name);
    row->id = is_taken ? UNSET : holder;
    if (*name && !is_taken)
        snprintf(row->name, sizeof row->name, "%s", name);
}

/* An edited line keeps the name that was made for it, so that one may be taken when such a line comes again. */
static void choose_name(line *self, json_t *names) {
    if (self->match && !self->match->is_named) {
        memcpy(self->name, self->match->name, sizeof self->name);
        if (self->match->uid == self->uid)
            return;
    }
    enum { DIGITS = 12 };
    while (store_schedule_named(self->uid, self->name) != UNSET || !take_name(names, self->uid, self->name)) {
        char *digits = self->name + strlen(self->name) - DIGITS;
        snprintf(digits, DIGITS + 1, "%012llx", (unsigned long long)text_hash(digits, DIGITS) >> 16);
    }
}

void line_matching_run(const schedule_scan *scan, schedule_identity *identities) {
    json_t *names = json_object();
    id_set taken = {0};
    line_list wanted = {0};
    for (size_t i = 0; i < scan->count; i++) {
        schedule_row row = scan->rows[i];
        if (row.origin == ORIGIN_CRONTAB) {
            use_own_name(&row);
            identities[i].id = row.id;
            memcpy(identities[i].name, row.name, sizeof row.name);
        }
        if (row.origin != ORIGIN_CRONTAB || has_text(row.definition, "name", row.name))
            take_name(names, row.uid, row.name);
        if (identities[i].id != UNSET)
            id_set_add(&taken, identities[i].id);
        else if (row.origin == ORIGIN_CRONTAB)
            add_line(&wanted, &row)->id = (int64_t)i;
    }
    line_list stored = wanted.count ? load_stored(scan, &taken) : (line_list){0};
    for (likeness kind = 0; kind < LIKENESS_COUNT && stored.count; kind++)
        pair(&wanted, &stored, kind);
    for (line *each = wanted.items; each < wanted.items + wanted.count; each++) {
        if (!each->is_named)
            choose_name(each, names);
        identities[each->id].id = each->match ? each->match->id : UNSET;
        memcpy(identities[each->id].name, each->name, sizeof each->name);
    }
    free_lines(&wanted);
    free_lines(&stored);
    id_set_free(&taken);
    json_decref(names);
}
