#include "daemon/store/intent_rows.h"

#include "daemon/store/blobs.h"
#include "daemon/store/database.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

/* The set is a blob, so that saving the cursor does not write it again. */
void store_intent_add(intent_row *intent) {
    buffer ranges = {.data = (char *)intent->jobs.ranges, .size = intent->jobs.count * sizeof(id_range)};
    int64_t blob = store_blob_intern(&ranges, UNSET);
    store_blob_count_uses(blob, 1);
    buffer details = {0};
    if (intent->details)
        text_add_json(&details, intent->details);
    intent->id = sql_value(
        sql("INSERT INTO intents(request, action, child, cursor, jobs, details) VALUES(?, ?, ?, ?, ?, ?) RETURNING id",
            "iiiiit", intent->request, intent->action, intent->child, intent->cursor, blob, &details));
    buffer_free(&details);
}

void store_intent_save_cursor(const intent_row *intent) {
    sql_run(sql("UPDATE intents SET cursor = ? WHERE id = ?", "ii", intent->cursor, intent->id));
}

void store_intent_remove(const intent_row *intent) {
    store_blob_count_uses(sql_value(sql("DELETE FROM intents WHERE id = ? RETURNING jobs", "i", intent->id)), -1);
}

void store_intents_each(void (*visit)(const intent_row *intent)) {
    for (sqlite3_stmt *row =
             sql("SELECT id, request, action, child, cursor, jobs, details FROM intents ORDER BY id", "");
         sql_row(row);) {
        intent_row intent = {0};
        int64_t blob;
        sql_integers(
            row, &(int){0},
            (int64_t *[]){&intent.id, &intent.request, &intent.action, &intent.child, &intent.cursor, &blob, NULL});
        const char *details = (const char *)sqlite3_column_text(row, 6);
        intent.details = details ? json_loads(details, 0, NULL) : NULL;
        buffer bytes = {0};
        store_blob_load(blob, &bytes);
        id_set_add_unsorted(&intent.jobs, (id_range *)(void *)bytes.data, bytes.size / sizeof(id_range));
        buffer_free(&bytes);
        visit(&intent);
    }
}

void store_spread_save(int64_t request, spread_row spread) {
    sql_run(sql("INSERT INTO spreads VALUES(?, ?, ?3) ON CONFLICT DO UPDATE SET cursor = min(cursor, ?3)", "iii",
                request, spread.parent, spread.cursor));
}

bool store_spread_take(int64_t request, spread_row *spread) {
    sqlite3_stmt *row = sql("SELECT parent, cursor FROM spreads WHERE request = ? ORDER BY parent", "i", request);
    if (!sql_row(row))
        return false;
    *spread = (spread_row){sql_integer(row, 0), sql_integer(row, 1)};
    sqlite3_reset(row);
    sql_run(sql("DELETE FROM spreads WHERE request = ? AND parent = ?", "ii", request, spread->parent));
    return true;
}

bool store_spread_exists(int64_t parent) {
    return sql_value(sql("SELECT 1 FROM spreads WHERE parent = ?", "i", parent)) == 1;
}

int64_t store_intents_next_request(int64_t lowest) {
    return sql_value(sql("SELECT min(request) FROM (SELECT min(request) AS request FROM intents WHERE request >= ?1"
                         " UNION ALL SELECT min(request) FROM spreads WHERE request >= ?1)",
                         "i", lowest));
}

int64_t store_intents_highest_request(void) {
    return sql_value(sql("SELECT max(coalesce((SELECT max(request) FROM intents), 0),"
                         " coalesce((SELECT max(request) FROM spreads), 0))",
                         ""));
}
