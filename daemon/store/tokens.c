#include "daemon/store/tokens.h"

#include "daemon/store/database.h"
#include "proto/clock.h"
#include "proto/units.h"

#define TOKEN_LIFETIME_MS (7 * DAY_MS)

bool store_token_find(int64_t uid, const buffer *token, buffer *reply) {
    for (sqlite3_stmt *row = sql("SELECT reply FROM tokens WHERE uid = ? AND token = ?", "it", uid, token);
         sql_row(row);)
        sql_bytes(row, 0, reply);
    return reply->data != NULL;
}

void store_token_add(int64_t uid, const buffer *token, const buffer *reply) {
    int64_t now = clock_wall_ms();
    /* Each new token takes a few expired ones with it, so they need no timer. */
    sql_run(sql("DELETE FROM tokens WHERE id < (SELECT min(id) FROM tokens) + 4 AND used_at < ?", "i",
                now - TOKEN_LIFETIME_MS));
    sql_run(sql("INSERT INTO tokens(uid, token, used_at, reply) VALUES(?, ?, ?, ?)", "itit", uid, token, now, reply));
}
