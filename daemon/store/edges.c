#include "daemon/store/edges.h"

#include "daemon/store/database.h"
#include "proto/base/units.h"

#include <inttypes.h>

/* EDGE_BROKEN outweighs EDGE_TRIGGERED, and that EDGE_MET. */
void store_edge_add(edge added) {
    sql_run(sql("INSERT INTO edges VALUES(?, ?, ?3, ?4) ON CONFLICT DO UPDATE SET kinds = kinds | ?4,"
                " state = iif(?5 IN (state, ?3), ?5, max(state, ?3))",
                "iinnn", added.parent, added.child, added.state, (int)added.kinds, EDGE_BROKEN));
}

void store_edges_remove_kind(int64_t child, after_kind kind) {
    sql_run(sql("DELETE FROM edges WHERE child = ? AND kinds = ?", "in", child, kind));
    sql_run(sql("UPDATE edges SET kinds = kinds & ~?2 WHERE child = ?1 AND kinds & ?2", "in", child, kind));
}

void store_edge_set(int64_t parent, int64_t child, edge_state state) {
    sql_run(sql("UPDATE edges SET state = ? WHERE parent = ? AND child = ?", "nii", state, parent, child));
}

void store_edge_remove(int64_t parent, int64_t child) {
    sql_run(sql("DELETE FROM edges WHERE parent = ? AND child = ?", "ii", parent, child));
}

bool store_edge_next_child(edge *at) {
    sqlite3_stmt *row = sql("SELECT child, state, kinds FROM edges WHERE parent = ? AND child > ? ORDER BY child", "ii",
                            at->parent, at->child);
    if (!sql_row(row))
        return false;
    *at = (edge){at->parent, sql_integer(row, 0), (edge_state)sql_integer(row, 1), (unsigned)sql_integer(row, 2)};
    sqlite3_reset(row);
    return true;
}

void store_edges_each_failed(int64_t child, void (*visit)(edge failed)) {
    for (sqlite3_stmt *row =
             sql("SELECT parent, state, kinds FROM edges WHERE child = ? AND +state >= ? ORDER BY +parent", "in", child,
                 EDGE_BROKEN);
         sql_row(row);)
        visit((edge){sql_integer(row, 0), child, (edge_state)sql_integer(row, 1), (unsigned)sql_integer(row, 2)});
}

bool store_edges_are_to_come(int64_t child) {
    return sql_value(sql("SELECT 1 FROM edges WHERE parent IN (?, ?, ?) AND child = ?", "iiii",
                         PARENTS_TO_COME(AFTER_SUCCESS), PARENTS_TO_COME(AFTER_ANY), PARENTS_TO_COME(AFTER_FAILURE),
                         child)) == 1;
}

bool store_edges_are_to_come_above(const id_set *jobs) {
    if (sql_value(sql("SELECT 1 FROM edges WHERE parent < 0", "")) != 1)
        return false;
    buffer ranges = {0};
    for (size_t i = 0; i < jobs->count; i++)
        buffer_format(&ranges, "%c\"%" PRId64 "\":%" PRId64, i ? ',' : '{', jobs->ranges[i].first,
                      jobs->ranges[i].last);
    buffer_add_text(&ranges, jobs->count ? "}" : "{}");
    bool are = sql_value(sql("WITH RECURSIVE above(job) AS (SELECT edges.parent FROM json_each(?) CROSS JOIN edges"
                             " ON child BETWEEN CAST(key AS INTEGER) AND value"
                             " UNION SELECT parent FROM above CROSS JOIN edges ON child = job)"
                             " SELECT 1 FROM above WHERE job < 0",
                             "s", ranges.data)) == 1;
    buffer_free(&ranges);
    return are;
}

int64_t store_edge_find(int64_t child, edge_state state) {
    return sql_value(sql("SELECT parent FROM edges WHERE child = ? AND state = ?", "in", child, state));
}

parents_state store_edges_sum_up(const job_row *child) {
    if (!child->has_after)
        return PARENTS_SUCCEEDED;
    if (store_edge_find(child->id, EDGE_BROKEN) != UNSET)
        return PARENTS_FAILED;
    if (store_edge_find(child->id, EDGE_PENDING) != UNSET)
        return PARENTS_UNFINISHED;
    bool lacks_failure = (child->after_kinds & AFTER_FAILURE) && store_edge_find(child->id, EDGE_TRIGGERED) == UNSET;
    return lacks_failure ? PARENTS_NEED_NOTHING : PARENTS_SUCCEEDED;
}

bool store_job_is_unneeded(const job_row *job) {
    return job->state == JOB_SKIPPED && (job->after_kinds & AFTER_FAILURE) &&
           store_edges_sum_up(job) == PARENTS_NEED_NOTHING;
}

static void add_ids(sqlite3_stmt *row, buffer *out) {
    while (sql_row(row)) {
        int64_t id = sql_integer(row, 0);
        buffer_add(out, &id, sizeof id);
    }
}

void store_edges_parents(int64_t child, after_kind kind, buffer *out) {
    add_ids(sql("SELECT parent FROM edges WHERE child = ? AND +parent > 0 AND kinds & ? ORDER BY +parent", "in", child,
                kind),
            out);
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

int64_t store_edges_find_dependant(int64_t job, const id_set *among) {
    sqlite3_stmt *row =
        sql("WITH RECURSIVE below(id) AS (SELECT ? UNION SELECT child FROM below CROSS JOIN edges ON parent = id)"
            " SELECT id FROM below",
            "i", job);
    int64_t found = UNSET;
    while (found == UNSET && sql_row(row))
        found = id_set_contains(among, sql_integer(row, 0)) ? sql_integer(row, 0) : UNSET;
    sqlite3_reset(row);
    return found;
}
