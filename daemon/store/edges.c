#include "daemon/store/edges.h"

#include "daemon/store/database.h"
#include "proto/base/units.h"

void store_edge_add(int64_t parent, int64_t child, edge_state state) {
    sql_run(sql("INSERT OR IGNORE INTO edges VALUES(?, ?, ?)", "iin", parent, child, state));
}

void store_edge_set(int64_t parent, int64_t child, edge_state state) {
    sql_run(sql("UPDATE edges SET state = ? WHERE parent = ? AND child = ?", "nii", state, parent, child));
}

void store_edge_remove(int64_t parent, int64_t child) {
    sql_run(sql("DELETE FROM edges WHERE parent = ? AND child = ?", "ii", parent, child));
}

int64_t store_edge_next_child(int64_t parent, int64_t after, edge_state *state) {
    sqlite3_stmt *row =
        sql("SELECT child, state FROM edges WHERE parent = ? AND child > ? ORDER BY child", "ii", parent, after);
    if (!sql_row(row))
        return UNSET;
    int64_t child = sql_integer(row, 0);
    *state = (edge_state)sql_integer(row, 1);
    sqlite3_reset(row);
    return child;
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
    add_ids(sql("SELECT parent FROM edges WHERE child = ? AND +parent > 0 ORDER BY +parent", "i", child), out);
}

void store_edges_unfinished_parents(int64_t child, int64_t limit, buffer *out) {
    add_ids(sql("SELECT parent FROM edges WHERE child = ? AND state = ? AND +parent > 0 LIMIT ?", "ini", child,
                EDGE_PENDING, limit),
            out);
}

bool store_edges_reach_unfinished(int64_t parent) {
    return sql_value(sql(
               "SELECT 1 FROM edges CROSS JOIN jobs ON id = child WHERE edges.parent = ? AND jobs.state < {succeeded}",
               "i", parent)) != UNSET;
}
