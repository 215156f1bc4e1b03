#include "daemon/store/job_search.h"

#include "daemon/os/accounts.h"
#include "daemon/store/batch_rows.h"
#include "daemon/store/database.h"
#include "daemon/store/edges.h"
#include "daemon/store/job_rows.h"
#include "proto/base/memory.h"
#include "proto/field.h"

#include <sys/param.h>

/* The jobs of one state, pool and user lie together in jobs_by_state, in the order of their ids. */
typedef struct {
    int state;
    char pool[LONGEST_NAME + 1];
    int64_t uid;
} lane;

typedef struct {
    int64_t *ids;
    size_t count;
} id_list;

static bool next_lane(const job_filter *filter, lane *at) {
    for (; at->state < JOB_STATE_COUNT; *at = (lane){.state = at->state + 1, .uid = -1}) {
        while (job_state_in(at->state, filter->states)) {
            sqlite3_stmt *row = sql("SELECT pool, uid FROM jobs INDEXED BY jobs_by_state WHERE state = ?"
                                    " AND (pool, uid) >= (?, ?) ORDER BY pool, uid LIMIT 1",
                                    "nsi", at->state, at->pool, at->uid + 1);
            if (!sql_row(row))
                break;
            sql_string(row, 0, at->pool, sizeof at->pool);
            at->uid = sql_integer(row, 1);
            sqlite3_reset(row);
            if ((!filter->pool || strcmp(filter->pool, at->pool) == 0) &&
                (filter->uid == UNSET || filter->uid == at->uid) &&
                !(filter->hides_notices && strcmp(at->pool, NOTICE_POOL) == 0))
                return true;
        }
    }
    return false;
}

static void add_rows(sqlite3_stmt *row, id_list *found) {
    while (sql_row(row)) {
        found->ids = memory_grow(found->ids, found->count, sizeof *found->ids);
        found->ids[found->count++] = sql_integer(row, 0);
    }
}

static int newest_first(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

/* Returns the oldest that it has kept, or 0. */
static int64_t keep_newest(id_list *found, size_t limit) {
    if (found->count)
        qsort(found->ids, found->count, sizeof *found->ids, newest_first);
    found->count = MIN(found->count, limit);
    return found->count ? found->ids[found->count - 1] : 0;
}

#define OTHER_CONDITIONS                                                                                               \
    " AND (?4 >> state) & 1 AND coalesce(jobs.uid = ?5, 1) AND coalesce(pool = ?6, 1) AND pool IS NOT ?8"

static id_list find(const job_filter *filter, int64_t before, size_t limit) {
    static const char by_name[] = "SELECT id FROM jobs INDEXED BY jobs_by_name WHERE name = ?1 AND id < ?3"
                                  " AND (?2 IS NULL OR batch = ?2)" OTHER_CONDITIONS " ORDER BY id DESC LIMIT ?7";
    static const char by_batch[] =
        "SELECT id FROM batch_spans CROSS JOIN jobs NOT INDEXED"
        " ON id BETWEEN first AND min(last, ?3 - 1) WHERE label = ?2 AND first < ?3" OTHER_CONDITIONS
        " ORDER BY first DESC, id DESC LIMIT ?7";
    id_list found = {0};
    if (filter->found) {
        for (id_range part; found.count < limit && (part = id_set_range_before(filter->found, before)).first;
             before = part.first)
            add_rows(sql("SELECT id FROM jobs NOT INDEXED WHERE id BETWEEN ? AND ? AND (? >> state) & 1 ORDER BY id "
                         "DESC LIMIT ?",
                         "iini", part.first, part.last, (int)filter->states, (int64_t)(limit - found.count)),
                     &found);
        return found;
    }
    if (filter->name || filter->batch) {
        const char *query = filter->name ? by_name : by_batch;
        add_rows(sql(query, "ssinisis", filter->name, filter->batch, before, (int)filter->states, filter->uid,
                     filter->pool, (int64_t)limit, filter->hides_notices ? NOTICE_POOL : NULL),
                 &found);
        return found;
    }
    int64_t floor = 0;
    for (lane at = {.uid = -1}; next_lane(filter, &at);) {
        add_rows(sql("SELECT id FROM jobs INDEXED BY jobs_by_state WHERE state = ? AND pool = ? AND uid = ?"
                     " AND id > ? AND id < ? ORDER BY id DESC LIMIT ?",
                     "nsiiii", at.state, at.pool, at.uid, floor, before, (int64_t)limit),
                 &found);
        if (found.count / 2 >= limit) /* not after each lane, which would be quadratic */
            floor = keep_newest(&found, limit);
    }
    keep_newest(&found, limit);
    return found;
}

size_t store_jobs_find(const job_filter *filter, int64_t before, int64_t *ids, size_t limit) {
    id_list found = find(filter, before, limit);
    if (found.count)
        memcpy(ids, found.ids, found.count * sizeof *ids);
    free(found.ids);
    return found.count;
}

static void add_to_ranges(sqlite3_stmt *row, id_set *ranges) {
    for (id_range *last = NULL; sql_row(row);) {
        int64_t id = sqlite3_column_int64(row, 0);
        if (!last || id != last->last + 1) {
            ranges->ranges = memory_grow(ranges->ranges, ranges->count, sizeof *last);
            last = &ranges->ranges[ranges->count++];
            last->first = id;
        }
        last->last = id;
    }
}

static void select_in_lanes(const job_filter *filter, int64_t at_least, id_set *out) {
    id_set unsorted = {0};
    for (lane at = {.uid = -1}; next_lane(filter, &at);)
        add_to_ranges(sql("SELECT id FROM jobs INDEXED BY jobs_by_state WHERE state = ? AND pool = ? AND uid = ? ORDER "
                          "BY id LIMIT ?",
                          "nsii", at.state, at.pool, at.uid, at_least),
                      &unsorted);
    id_set_add_unsorted(out, unsorted.ranges, unsorted.count);
    id_set_free(&unsorted);
}

void store_jobs_select_oldest(const job_filter *filter, int64_t at_least, id_set *out) {
    if (filter->found) { /* by the index, which is quick for the states of which there are few */
        id_set in_state = {0};
        id_set others = {0};
        select_in_lanes(&(job_filter){.states = filter->states, .uid = UNSET}, INT64_MAX, &in_state);
        id_set_add_others(&others, &in_state, filter->found);
        id_set_add_others(out, &in_state, &others);
        id_set_free(&in_state);
        id_set_free(&others);
        return;
    }
    if (filter->name || filter->batch) {
        id_list found = find(filter, INT64_MAX, INT32_MAX);
        while (found.count)
            id_set_add(out, found.ids[--found.count]);
        free(found.ids);
        return;
    }
    select_in_lanes(filter, at_least, out);
}

void store_jobs_select(const job_filter *filter, id_set *out) {
    store_jobs_select_oldest(filter, INT64_MAX, out);
}

void store_jobs_select_batch(const char *name, id_set *out) {
    for (sqlite3_stmt *row = sql("SELECT first, last FROM batch_spans WHERE label = ? ORDER BY first", "s", name);
         sql_row(row);)
        id_set_add_range(out, sql_integer(row, 0), sql_integer(row, 1));
}

job_tally store_jobs_tally(const id_set *ids, int64_t uid) {
    job_tally tally = {.first_missing = UNSET, .last_unfinished = UNSET};
    for (size_t i = 0; i < ids->count && tally.first_missing == UNSET; i++) {
        int64_t id = ids->ranges[i].first;
        sqlite3_stmt *row =
            sql("SELECT id, state, leftovers_killed, after_kinds FROM jobs NOT INDEXED WHERE id BETWEEN ? AND ?"
                " AND (?3 IS NULL OR uid = ?3) ORDER BY id",
                "iii", id, ids->ranges[i].last, uid);
        for (; sql_row(row) && sqlite3_column_int64(row, 0) == id; id++) {
            int state = sqlite3_column_int(row, 1);
            tally.counts[state]++;
            if (job_state_has_ended(state))
                id_set_add(&tally.ended, id);
            job_row job;
            if (state == JOB_SKIPPED && (sqlite3_column_int(row, 3) & AFTER_FAILURE) && store_job_load(id, &job) &&
                store_job_is_unneeded(&job))
                id_set_add(&tally.unneeded, id);
            if (sqlite3_column_int64(row, 2))
                id_set_add(&tally.with_leftovers_killed, id);
            if (!job_state_has_ended(state))
                tally.last_unfinished = id;
            else if (job_state_in(state, FAILURE_STATES))
                id_set_add(&tally.failed, id);
        }
        sqlite3_reset(row);
        if (id <= ids->ranges[i].last)
            tally.first_missing = id;
    }
    return tally;
}

void job_tally_free(job_tally *self) {
    id_set_free(&self->ended);
    id_set_free(&self->unneeded);
    id_set_free(&self->failed);
    id_set_free(&self->with_leftovers_killed);
}

void store_jobs_select_outlasting(const id_set *ids, id_set *out) {
    for (size_t i = 0; i < ids->count; i++)
        for (sqlite3_stmt *row = sql("SELECT id FROM jobs NOT INDEXED WHERE id BETWEEN ? AND ? AND after_kinds", "ii",
                                     ids->ranges[i].first, ids->ranges[i].last);
             sql_row(row);)
            id_set_add(out, sql_integer(row, 0));
}

int64_t store_jobs_first_of_another(const id_set *ids, int64_t uid) {
    int64_t found = UNSET;
    for (size_t i = 0; i < ids->count && found == UNSET; i++)
        found = sql_value(sql("SELECT id FROM jobs NOT INDEXED WHERE id BETWEEN ? AND ? AND uid <> ?", "iii",
                              ids->ranges[i].first, ids->ranges[i].last, uid));
    return found;
}

int64_t store_jobs_last_unfinished(const id_set *ids, int64_t highest) {
    int64_t found = UNSET;
    for (size_t i = ids->count; i-- && found == UNSET;)
        if (ids->ranges[i].first <= highest)
            found = sql_value(
                sql("SELECT id FROM jobs NOT INDEXED WHERE id BETWEEN ? AND ? AND state < {succeeded} ORDER BY id DESC",
                    "ii", ids->ranges[i].first, MIN(ids->ranges[i].last, highest)));
    return found;
}

int64_t store_jobs_count_unfinished(int64_t uid) {
    int64_t count = 0;
    for (lane at = {.uid = -1}; next_lane(&(job_filter){.states = UNFINISHED_STATES, .uid = uid}, &at);)
        count +=
            sql_value(sql("SELECT count(*) FROM jobs INDEXED BY jobs_by_state WHERE state = ? AND pool = ? AND uid = ?",
                          "nsi", at.state, at.pool, at.uid));
    return count;
}

int64_t store_jobs_count_waiting(const char *pool) {
    return sql_value(
        sql("SELECT count(*) FROM jobs INDEXED BY jobs_by_state WHERE state = {waiting} AND pool = ?", "s", pool));
}

int64_t store_jobs_count_awaiting_room(const char *pool, int64_t most) {
    return sql_value(sql("SELECT count(*) FROM (SELECT 1 FROM jobs INDEXED BY jobs_awaiting_room"
                         " WHERE waits_for = 3 AND pool = ? LIMIT ?)",
                         "si", pool, most));
}

#define LATEST_FAILURES(index, condition)                                                                              \
    "SELECT id FROM jobs INDEXED BY " index                                                                            \
    " WHERE (state = {failed} OR state = {timedOut} OR state = {interrupted}) AND " condition                          \
    " AND pool <> '" NOTICE_POOL "' ORDER BY finished_at DESC, id DESC LIMIT ?2"

size_t store_jobs_latest_failures(int64_t uid, int64_t *ids, size_t limit) {
    const char *query = uid == UNSET ? LATEST_FAILURES("failures_by_end", "?1 IS NULL")
                                     : LATEST_FAILURES("failures_by_user", "uid = ?1");
    size_t count = 0;
    for (sqlite3_stmt *row = sql(query, "ii", uid, (int64_t)limit); sql_row(row);)
        ids[count++] = sql_integer(row, 0);
    return count;
}

int64_t store_jobs_earliest_queued_at(const char *pool, int64_t *cursor) {
    int64_t earliest =
        value_or(sql_value(sql("SELECT max(ready_at, submitted_at) FROM jobs INDEXED BY jobs_queued_later"
                               " WHERE state = {queued} AND ready_at IS NOT NULL AND pool = ? ORDER BY 1 LIMIT 1",
                               "s", pool)),
                 UNBOUNDED);
    int64_t first = UNBOUNDED;
    for (lane at = {.uid = -1}; next_lane(&(job_filter){STATE_BIT(JOB_QUEUED), UNSET, .pool = pool}, &at);)
        first = value_or(
            sql_value(sql("SELECT id FROM jobs INDEXED BY jobs_by_state WHERE state = {queued} AND pool = ? AND uid = ?"
                          " AND id >= ? AND id < ? AND ready_at IS NULL ORDER BY id LIMIT 1",
                          "siii", pool, at.uid, *cursor, first)),
            first);
    job_row job;
    if (first != UNBOUNDED && store_job_load(first, &job))
        earliest = MIN(earliest, job.submitted_at);
    *cursor = first == UNBOUNDED ? store_job_highest_id() : first;
    return earliest;
}

static bool count_batch(const buffer *name, int64_t uid, int64_t counts[JOB_STATE_COUNT]) {
    bool found = false;
    for (sqlite3_stmt *row =
             sql("SELECT state FROM batch_spans CROSS JOIN jobs NOT INDEXED ON id BETWEEN first AND last"
                 " WHERE label = ? AND coalesce(jobs.uid = ?, 1)",
                 "ti", name, uid);
         sql_row(row); found = true)
        counts[sqlite3_column_int(row, 0)]++;
    return found;
}

/* Each user's newest come first, so that one user's batches cannot push out all others. The owner's spans, and older
 * ones that name no submitter, may hold jobs of the viewer too. */
void store_batches_each(int64_t uid, int64_t limit, batch_visitor *visit, void *context) {
    enum { MOST_REQUESTS_SEEN = 10000 };
    sqlite3_stmt *row =
        sql("WITH submitters(id) AS (SELECT id FROM users WHERE coalesce(id = ?2, 1) UNION SELECT ?4),"
            " spans AS (SELECT first, last, label, uid FROM submitters CROSS JOIN batch_spans WHERE first IN"
            "   (SELECT first FROM batch_spans WHERE uid = id ORDER BY first DESC LIMIT ?1)"
            "  UNION ALL SELECT * FROM (SELECT * FROM (SELECT * FROM batch_spans ORDER BY first DESC LIMIT ?1) WHERE "
            "uid IS NULL)),"
            " batches AS (SELECT label, max(first) AS newest, uid FROM spans WHERE ?2 IS NULL OR uid = ?2"
            "  OR (SELECT uid FROM jobs WHERE id BETWEEN first AND last) = ?2 GROUP BY label)"
            "SELECT label FROM (SELECT label, newest FROM batches"
            " ORDER BY row_number() OVER (PARTITION BY uid ORDER BY newest DESC), newest DESC LIMIT ?3) ORDER BY "
            "newest DESC",
            "niii", MOST_REQUESTS_SEEN, uid, limit, account_of_owner()->id);
    while (sql_row(row)) {
        buffer name = {0};
        sql_bytes(row, 0, &name);
        int64_t counts[JOB_STATE_COUNT] = {0};
        if (count_batch(&name, uid, counts))
            visit(context, &name, counts);
        buffer_free(&name);
    }
}

void store_jobs_select_delayed(int64_t latest, id_set *out) {
    for (sqlite3_stmt *row = sql("SELECT id FROM jobs INDEXED BY jobs_by_state WHERE state = ? AND ready_at IS NOT at"
                                 " AND ready_at > coalesce(? + iif(attempt, 0, coalesce(delay, 0)), 0) ORDER BY +id",
                                 "ni", JOB_WAITING, latest);
         sql_row(row);)
        id_set_add(out, sql_integer(row, 0));
}

int64_t store_jobs_first_awaiting_time(void) {
    return sql_value(
        sql("SELECT id FROM jobs INDEXED BY jobs_awaiting_time WHERE waits_for = {time} ORDER BY ready_at, id", ""));
}

/* Of the leads, only those of `first` count here. */
bool store_jobs_next_awaiting_room(const char *pool, awaiting_room *at) {
    sqlite3_stmt *row =
        sql("SELECT uid, id, priority FROM jobs INDEXED BY jobs_awaiting_room WHERE waits_for = {room} AND pool = ?"
            " AND uid > ? ORDER BY uid, priority DESC, max(newest_first, 1) DESC, id",
            "si", pool, at->uid);
    if (!sql_row(row))
        return false;
    *at = (awaiting_room){sql_integer(row, 0), sql_integer(row, 1), sql_integer(row, 2)};
    sqlite3_reset(row);
    return true;
}

void store_jobs_each_pool(void (*visit)(const char *pool)) {
    for (lane at = {.uid = -1}; next_lane(&(job_filter){.states = UNFINISHED_STATES, .uid = UNSET}, &at);)
        visit(at.pool);
}

void store_jobs_each_queued(const char *pool, queued_visitor *visit, void *context) {
#define QUEUED_IN_POOL " WHERE state = {queued} AND pool = ?"
#define ALL_QUEUED " FROM jobs INDEXED BY jobs_by_state" QUEUED_IN_POOL
    id_set claimed = {0};
    for (sqlite3_stmt *claim = sql("SELECT job FROM claims ORDER BY job", ""); sql_row(claim);)
        id_set_add(&claimed, sql_integer(claim, 0));
    /* Without demands the index has it all, and no row needs to be read. */
    bool has_demands = sql_value(sql("SELECT 1 FROM jobs INDEXED BY jobs_with_demand" QUEUED_IN_POOL " AND " HAS_DEMAND,
                                     "s", pool)) == 1;
    sqlite3_stmt *row = sql(has_demands ? "SELECT id, priority, newest_first, " DEMAND_COLUMNS ALL_QUEUED
                                        : "SELECT id, priority, newest_first, uid" ALL_QUEUED,
                            "s", pool);
    batch_span span = {0};
    buffer demand = {0};
    for (int64_t uid = UNSET; sql_row(row);) {
        int64_t id = sqlite3_column_int64(row, 0);
        if (id_set_contains(&claimed, id))
            continue;
        if (has_demands || id < span.ids.first || id > span.ids.last || sqlite3_column_int64(row, 3) != uid) {
            uid = sqlite3_column_int64(row, 3);
            store_batch_find_span(id, &span);
            buffer_free(&demand);
            store_job_read_demand(row, 3, &span.name, &demand);
        }
        visit(context, task_make(id, sqlite3_column_int(row, 1), sqlite3_column_int(row, 2)), &demand);
    }
    buffer_free(&demand);
    buffer_free(&span.name);
    id_set_free(&claimed);
}

void store_jobs_select_awaiting_turn(id_set *out) {
    for (sqlite3_stmt *row =
             sql("SELECT id FROM jobs INDEXED BY jobs_by_state WHERE state = {waiting} AND waits_for = {turn}"
                 " ORDER BY +id",
                 "");
         sql_row(row);)
        id_set_add(out, sql_integer(row, 0));
}

void store_jobs_first_unstarted(const id_set *ids, size_t limit, id_set *out) {
    for (size_t i = 0; i < ids->count && limit; i++)
        for (sqlite3_stmt *row = sql(
                 "SELECT id FROM jobs NOT INDEXED WHERE id BETWEEN ? AND ? AND state < {running} ORDER BY id LIMIT ?",
                 "iii", ids->ranges[i].first, ids->ranges[i].last, (int64_t)limit);
             sql_row(row); limit--)
            id_set_add(out, sql_integer(row, 0));
}
