#include "daemon/store/edges.h"

#include "daemon/store/database.h"
#include "proto/base/units.h"

void store_edge_add(int64_t parent, int64_t child, edge_state state) {
    sql_run(sql("INSERT OR IGNORE INTO edges VALUES(?, ?, ?)", "iin", parent, child, state));
}

void store_edges_change(int64_t parent, edge_state from, edge_state to, id_set *children) {
    bool any = false;
    sqlite3_stmt *row =
        sql("SELECT child FROM edges WHERE parent = ? AND state = ? ORDER BY child", "in", parent, from);
    for (; sql_row(row); any = true)
        id_set_add(children, sql_integer(row, 0));
    if (any)
        sql_run(sql("UPDATE edges SET state = ? WHERE parent = ? AND state = ?", "nin", to, parent, from));
}

int64_t store_edge_find(int64_t child, edge_state state) {
    return sql_value(sql("SELECT parent FROM edges WHERE child = ? AND state = ?", "in", child, state));
}

void store_edges_parents(int64_t child, buffer *out) {
    for (sqlite3_stmt *row = sql("SELECT parent FROM edges WHERE child = ? ORDER BY +parent", "i", child);
         sql_row(row);) {
        int64_t parent = sql_integer(row, 0);
        buffer_add(out, &parent, sizeof parent);
    }
}

bool store_edges_reach_unfinished(int64_t parent) {
    return sql_value(sql("SELECT 1 FROM edges CROSS JOIN jobs ON id = child WHERE edges.parent = ? AND jobs.state < 3",
                         "i", parent)) != UNSET;
}
