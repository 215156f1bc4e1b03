#include "daemon/store/tokens.h"

#include "daemon/store/charges.h"
#include "daemon/store/database.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"

#define TOKEN_LIFETIME_MS (7 * DAY_MS)

enum { SWEEP_EVERY = 32 };

bool store_token_find(int64_t uid, const buffer *token, buffer *reply) {
    for (sqlite3_stmt *row = sql("SELECT reply FROM tokens WHERE uid = ? AND token = ?", "it", uid, token);
         sql_row(row);)
        sql_bytes(row, 0, reply);
    return reply->data != NULL;
}

#define RETURNING_SIZE " RETURNING uid, length(CAST(token || reply AS BLOB))"

static void take_off_charges(sqlite3_stmt *deleted) {
    while (sql_row(deleted))
        store_user_charge(sql_integer(deleted, 0), (history_size){0}, -sql_integer(deleted, 1));
}

/* Goes round the table, faster than tokens are added, so that expiry needs neither a timer nor an index. */
static void sweep(int64_t expired_before) {
    static int64_t uid = -1;
    static buffer token;
    buffer next_token = {0};
    int64_t next_uid = INT64_MAX;
    sqlite3_stmt *row =
        sql("SELECT uid, token FROM tokens WHERE (uid, token) >= (?, ?) ORDER BY uid, token LIMIT 1 OFFSET ?", "isn",
            uid, token.data ? token.data : "", 2 * SWEEP_EVERY);
    while (sql_row(row)) {
        next_uid = sql_integer(row, 0);
        sql_bytes(row, 1, &next_token);
    }
    row = sql(
        "DELETE FROM tokens WHERE (uid, token) >= (?, ?) AND (uid, token) < (?, ?) AND used_at < ?" RETURNING_SIZE,
        "isisi", uid, token.data ? token.data : "", next_uid, next_token.data ? next_token.data : "", expired_before);
    take_off_charges(row);
    buffer_free(&token);
    token = next_token;
    uid = next_token.data ? next_uid : -1;
}

void store_token_add(int64_t uid, const buffer *token, const buffer *reply) {
    static unsigned added;
    int64_t now = clock_wall_ms();
    if (added++ % SWEEP_EVERY == 0)
        sweep(now - TOKEN_LIFETIME_MS);
    sql_run(sql("INSERT INTO tokens VALUES(?, ?, ?, ?)", "itit", uid, token, now, reply));
    store_user_charge(uid, (history_size){0}, (int64_t)(token->size + reply->size));
}

void store_token_remove(int64_t uid, const buffer *token) {
    take_off_charges(sql("DELETE FROM tokens WHERE uid = ? AND token = ?" RETURNING_SIZE, "it", uid, token));
}
