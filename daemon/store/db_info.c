#include "daemon/store/db_info.h"

#include "daemon/os/site.h"
#include "daemon/store/database.h"
#include "daemon/store/history.h"

void store_db_info_identity(buffer *out) {
    for (sqlite3_stmt *row = sql("SELECT identity FROM vitals", ""); sql_row(row);)
        sql_bytes(row, 0, out);
}

int64_t store_db_info_size(void) {
    return sql_value(sql("PRAGMA page_count", "")) * sql_value(sql("PRAGMA page_size", "")) +
           store_history_size().bytes;
}

void store_db_info_try_writing(void) {
    sql_run(sql("UPDATE vitals SET probes = probes + 1", ""));
}

int64_t store_clock_offset(void) {
    return sql_value(sql("SELECT clock_offset FROM last_boot WHERE clock_boot = ?", "s", site.boot_id));
}

void store_clock_offset_save(int64_t offset) {
    sql_run(sql("UPDATE last_boot SET clock_boot = ?, clock_offset = ?", "si", site.boot_id, offset));
}
