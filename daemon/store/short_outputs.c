#include "daemon/store/short_outputs.h"

#include "daemon/store/database.h"

void store_short_output_add(int64_t job, int64_t attempt, int stream, const buffer *data) {
    sql_run(sql("INSERT OR REPLACE INTO short_outputs VALUES(?, ?, ?, ?)", "iinb", job, attempt, stream, data));
}

void store_short_output_load(int64_t job, int64_t attempt, int stream, buffer *data) {
    for (sqlite3_stmt *row = sql("SELECT data FROM short_outputs WHERE job = ? AND attempt = ? AND stream = ?", "iin",
                                 job, attempt, stream);
         sql_row(row);)
        sql_bytes(row, 0, data);
}

int64_t store_short_outputs_remove(int64_t job) {
    int64_t size = 0;
    for (sqlite3_stmt *row = sql("DELETE FROM short_outputs WHERE job = ? RETURNING length(data)", "i", job);
         sql_row(row);)
        size += sql_integer(row, 0);
    return size;
}
