#include "daemon/store/charges.h"

#include "daemon/os/accounts.h"
#include "daemon/store/database.h"

void store_user_set_name(int64_t id, const char *name) {
    if (!account_is_owner(id))
        sql_run(sql("INSERT INTO users(id, name) VALUES(?, ?2) ON CONFLICT DO UPDATE SET name = ?2 WHERE name IS NULL",
                    "is", id, name));
}

void store_user_charge(int64_t id, history_size history, int64_t other_bytes) {
    if (!account_is_owner(id) && (history.jobs || history.bytes || other_bytes))
        sql_run(sql(
            "INSERT INTO users(id, ended_jobs, output_bytes, other_bytes) VALUES(?, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
            " SET ended_jobs = ended_jobs + ?2, output_bytes = output_bytes + ?3, other_bytes = other_bytes + ?4",
            "iiii", id, history.jobs, history.bytes, other_bytes));
}
