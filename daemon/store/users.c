#include "daemon/store/users.h"

#include "daemon/os/accounts.h"
#include "daemon/store/database.h"

#include <inttypes.h>
#include <stdio.h>

#define USER_COLUMNS "id, ended_jobs, output_bytes, output_bytes + other_bytes, coalesce(name, id & 0xffffffff)"

static user_row read_user(sqlite3_stmt *row) {
    user_row user;
    int column = 0;
    sql_integers(row, &column, (int64_t *[]){&user.id, &user.history.jobs, &user.history.bytes, &user.bytes, NULL});
    sql_string(row, column, user.name, sizeof user.name);
    return user;
}

void store_users_open(void) {
    for (sqlite3_stmt *row = sql("SELECT " USER_COLUMNS " FROM users WHERE id <= 0xffffffff", ""); sql_row(row);) {
        user_row user = read_user(row);
        account_keep_plain_id((uid_t)user.id, user.name);
    }
}

static user_row load_owner(void) {
    user_row owner = {.id = account_of_owner()->id, .history = store_history_size()};
    snprintf(owner.name, sizeof owner.name, "%s", account_of_owner()->name);
    for (sqlite3_stmt *row = sql("SELECT ended_jobs, output_bytes FROM users WHERE id <> ?", "i", owner.id);
         sql_row(row);) {
        owner.history.jobs -= sql_integer(row, 0);
        owner.history.bytes -= sql_integer(row, 1);
    }
    owner.bytes = owner.history.bytes;
    return owner;
}

user_row store_user_load(int64_t id) {
    if (account_is_owner(id))
        return load_owner();
    user_row user = {.id = id};
    snprintf(user.name, sizeof user.name, "%u", (uid_t)id);
    for (sqlite3_stmt *row = sql("SELECT " USER_COLUMNS " FROM users WHERE id = ?", "i", id); sql_row(row);)
        user = read_user(row);
    return user;
}

void store_users_each(void (*visit)(void *context, const user_row *user), void *context) {
    for (sqlite3_stmt *row = sql("SELECT " USER_COLUMNS " FROM users WHERE id <> ?", "i", account_of_owner()->id);
         sql_row(row);) {
        user_row user = read_user(row);
        visit(context, &user);
    }
    user_row owner = load_owner();
    visit(context, &owner);
}

bool store_users_exist(void) {
    return sql_value(sql("SELECT 1 FROM users WHERE id <> ?", "i", account_of_owner()->id)) == 1;
}
