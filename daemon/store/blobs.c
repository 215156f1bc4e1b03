#include "daemon/store/blobs.h"

#include "daemon/store/database.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

int64_t store_blob_intern(const buffer *data) {
    if (!data->size)
        return UNSET;
    int64_t hash = (int64_t)(text_hash(data->data, data->size) >> 1);
    int64_t id = sql_value(
        sql("SELECT blob FROM blob_uses JOIN blobs ON id = blob WHERE hash = ? AND data = ?", "ib", hash, data));
    if (id != UNSET)
        return id;
    sql_run(sql("INSERT INTO blobs(data) VALUES(?)", "b", data));
    id = sqlite3_last_insert_rowid(database_handle());
    sql_run(sql("INSERT INTO blob_uses VALUES(?, ?, 0)", "ii", id, hash));
    return id;
}

void store_blob_count_uses(int64_t id, int64_t change) {
    if (id == UNSET ||
        sql_value(sql("UPDATE blob_uses SET count = count + ? WHERE blob = ? RETURNING count", "ii", change, id)) > 0)
        return;
    sql_run(sql("DELETE FROM blob_uses WHERE blob = ?", "i", id));
    sql_run(sql("DELETE FROM blobs WHERE id = ?", "i", id));
}

void store_blob_load(int64_t id, buffer *out) {
    if (id == UNSET)
        return;
    for (sqlite3_stmt *row = sql("SELECT data FROM blobs WHERE id = ?", "i", id); sql_row(row);)
        sql_bytes(row, 0, out);
}
