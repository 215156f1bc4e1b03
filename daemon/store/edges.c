#include "daemon/store/edges.h"

#include "daemon/store/database.h"
#include "proto/base/units.h"

void store_edge_add(int64_t parent, int64_t child, edge_state state) {
    sql_run(sql("INSERT OR IGNORE INTO edges VALUES(?, ?, ?)", "iin", parent, child, state));
}

void store_edges_set(int64_t parent, edge_state state, id_set *children) {
    sqlite3_stmt *row =
        sql("SELECT child FROM edges WHERE parent = ? AND state <> ? ORDER BY child", "in", parent, state);
    while (sql_row(row))
        id_set_add(children, sql_integer(row, 0));
    if (children->count)
        sql_run(sql("UPDATE edges SET state = ? WHERE parent = ?", "ni", state, parent));
}

int64_t store_edge_find(int64_t child, edge_state state) {
    return sql_value(sql("SELECT parent FROM edges WHERE child = ? AND state = ?", "in", child, state));
}

static void add_ids(sqlite3_stmt *row, buffer *out) {
    while (sql_row(row)) {
        int64_t id = sql_integer(row, 0);
        buffer_add(out, &id, sizeof id);
    }
}

void store_edges_parents(int64_t child, buffer *out) {
    add_ids(sql("SELECT parent FROM edges WHERE child = ? ORDER BY +parent", "i", child), out);
}

void store_edges_unfinished_parents(int64_t child, int64_t limit, buffer *out) {
    add_ids(sql("SELECT parent FROM edges WHERE child = ? AND state = ? LIMIT ?", "ini", child, EDGE_PENDING, limit),
            out);
}

bool store_edges_reach_unfinished(int64_t parent) {
    return sql_value(sql(
               "SELECT 1 FROM edges CROSS JOIN jobs ON id = child WHERE edges.parent = ? AND jobs.state < {succeeded}",
               "i", parent)) != UNSET;
}
