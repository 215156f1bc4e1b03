#include "daemon/store/pool_rows.h"

#include "daemon/os/log.h"
#include "daemon/store/database.h"
#include "proto/base/text.h"

void store_pool_save(const char *name, const pool_settings *overrides, bool paused) {
    buffer text = {0};
    if (overrides) {
        json_t *object = fields_to_json(POOL_FIELDS, overrides);
        text_add_json(&text, object);
        json_decref(object);
    }
    sql_run(sql("INSERT OR REPLACE INTO pools VALUES(?, ?, ?)", "stn", name, &text, paused));
    buffer_free(&text);
}

void store_pool_remove(const char *name) {
    sql_run(sql("DELETE FROM pools WHERE name = ?", "s", name));
}

void store_pools_each(void (*visit)(const char *name, const pool_settings *overrides, bool paused)) {
    for (sqlite3_stmt *row = sql("SELECT name, overrides, paused FROM pools", ""); sql_row(row);) {
        char name[LONGEST_NAME + 1];
        sql_string(row, 0, name, sizeof name);
        const char *text = (const char *)sqlite3_column_text(row, 1);
        json_t *object = text ? json_loads(text, 0, NULL) : NULL;
        pool_settings overrides;
        fields_init(POOL_FIELDS, &overrides);
        problem why;
        if (text && !fields_parse(POOL_FIELDS, &overrides, object, "setting", &why))
            log_fatal("the stored settings of pool %s cannot be read, and may be a newer jobd's: %s", name,
                      why.message);
        visit(name, text ? &overrides : NULL, sql_integer(row, 2) == 1);
        fields_free(POOL_FIELDS, &overrides);
        json_decref(object);
    }
}
