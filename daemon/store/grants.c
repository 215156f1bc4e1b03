#include "daemon/store/grants.h"

#include "daemon/store/database.h"

void store_grant_save(int64_t job, int64_t attempt, const buffer *text) {
    if (text->size)
        sql_run(sql("INSERT INTO grants VALUES(?, ?, ?3) ON CONFLICT DO UPDATE SET text = ?3 WHERE text <> ?3", "iit",
                    job, attempt, text));
}

void store_grant_load(int64_t job, int64_t attempt, buffer *text) {
    for (sqlite3_stmt *row = sql("SELECT text FROM grants WHERE job = ? AND attempt = ?", "ii", job, attempt);
         sql_row(row);)
        sql_bytes(row, 0, text);
}

void store_grants_remove(int64_t job, int64_t first_attempt) {
    sql_run(sql("DELETE FROM grants WHERE job = ? AND attempt >= ?", "ii", job, first_attempt));
}
