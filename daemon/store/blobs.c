#include "daemon/store/blobs.h"

#include "daemon/os/accounts.h"
#include "daemon/store/charges.h"
#include "daemon/store/database.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

int64_t store_blob_intern(const buffer *data, int64_t payer) {
    if (!data->size)
        return UNSET;
    payer = account_is_owner(payer) ? UNSET : payer;
    int64_t hash = (int64_t)(text_hash(data->data, data->size) >> 1);
    int64_t id =
        sql_value(sql("SELECT blob FROM blob_uses JOIN blobs ON id = blob WHERE hash = ? AND payer IS ? AND data = ?",
                      "iib", hash, payer, data));
    if (id != UNSET)
        return id;
    sql_run(sql("INSERT INTO blobs(data) VALUES(?)", "b", data));
    id = sqlite3_last_insert_rowid(database_handle());
    sql_run(sql("INSERT INTO blob_uses VALUES(?, ?, 0, ?)", "iii", id, hash, payer));
    if (payer != UNSET)
        store_user_charge(payer, (history_size){0}, (int64_t)data->size);
    return id;
}

void store_blob_count_uses(int64_t id, int64_t change) {
    if (id == UNSET ||
        sql_value(sql("UPDATE blob_uses SET count = count + ? WHERE blob = ? RETURNING count", "ii", change, id)) > 0)
        return;
    int64_t payer = sql_value(sql("DELETE FROM blob_uses WHERE blob = ? RETURNING payer", "i", id));
    if (payer != UNSET)
        store_user_charge(payer, (history_size){0},
                          -sql_value(sql("SELECT length(data) FROM blobs WHERE id = ?", "i", id)));
    sql_run(sql("DELETE FROM blobs WHERE id = ?", "i", id));
}

void store_blob_load(int64_t id, buffer *out) {
    if (id == UNSET)
        return;
    for (sqlite3_stmt *row = sql("SELECT data FROM blobs WHERE id = ?", "i", id); sql_row(row);)
        sql_bytes(row, 0, out);
}
