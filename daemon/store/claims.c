#include "daemon/store/claims.h"

#include "daemon/os/site.h"
#include "daemon/store/database.h"
#include "daemon/store/watermark.h"
#include "proto/base/memory.h"

void store_claim_add(int64_t job, int64_t attempt) {
    sql_run(
        sql("INSERT OR REPLACE INTO claims(job, attempt, boot) VALUES(?, ?, ?)", "iis", job, attempt, site.boot_id));
    watermark_note_claim(job);
}

int64_t store_claims_doubt(int64_t highest_id) {
    sql_run(sql("INSERT OR IGNORE INTO claims(job, attempt, boot) SELECT id, attempt + (state = {queued}), ? FROM jobs"
                " WHERE state IN ({queued}, {running}) AND id <= ?",
                "si", site.boot_id, highest_id));
    sql_run(sql("UPDATE claims SET is_doubted = 1", ""));
    return sqlite3_changes(database_handle());
}

bool store_claim_remove(int64_t job) {
    sql_run(sql("DELETE FROM claims WHERE job = ?", "i", job));
    return sqlite3_changes(database_handle()) > 0;
}

bool store_claim_exists(int64_t job) {
    return sql_value(sql("SELECT 1 FROM claims WHERE job = ?", "i", job)) != UNSET;
}

claim_row *store_claims_load(size_t *count) {
    claim_row *claims = NULL;
    *count = 0;
    for (sqlite3_stmt *row = sql("SELECT job, attempt, boot = ?, is_doubted FROM claims", "s", site.boot_id);
         sql_row(row);) {
        claims = memory_grow(claims, *count, sizeof *claims);
        claims[(*count)++] =
            (claim_row){sql_integer(row, 0), sql_integer(row, 1), sql_integer(row, 2) == 1, sql_integer(row, 3) == 1};
    }
    return claims;
}

void store_runner_add(int64_t id, const char *pool) {
    sql_run(sql("INSERT OR REPLACE INTO runners VALUES(?, ?, ?)", "iss", id, pool, site.boot_id));
}

void store_runner_remove(int64_t id) {
    sql_run(sql("DELETE FROM runners WHERE id = ?", "i", id));
}

runner_row *store_runners_load(size_t *count) {
    runner_row *runners = NULL;
    *count = 0;
    for (sqlite3_stmt *row = sql("SELECT id, pool, boot = ? FROM runners", "s", site.boot_id); sql_row(row); ++*count) {
        runners = memory_grow(runners, *count, sizeof *runners);
        runners[*count] = (runner_row){.id = sql_integer(row, 0), .is_of_this_boot = sql_integer(row, 2) == 1};
        sql_string(row, 1, runners[*count].pool, sizeof runners[*count].pool);
    }
    return runners;
}
