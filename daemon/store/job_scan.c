#include "daemon/store/job_scan.h"

#include "daemon/store/database.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

#include <sys/param.h>

enum { JOBS_A_PART = 500 };

/* The words of argv are taken with spaces between them. */
static bool holds_text(sqlite3_stmt *row, const buffer *folded_text) {
    buffer folded = {0};
    bool holds = false;
    for (int column = 2; column < 5 && !holds; column++) {
        const char *bytes = sqlite3_column_blob(row, column);
        buffer_truncate(&folded, 0);
        text_fold_case(&folded, bytes, (size_t)sqlite3_column_bytes(row, column));
        holds = folded.size && memmem(folded.data, folded.size, folded_text->data, folded_text->size);
    }
    buffer_free(&folded);
    return holds;
}

static void add_match(job_scan *self, int64_t id) {
    self->count++;
    if (self->range_count && self->ranges[self->range_count - 1].first == id + 1) {
        self->ranges[self->range_count - 1].first = id;
        return;
    }
    self->ranges = memory_grow(self->ranges, self->range_count, sizeof *self->ranges);
    self->ranges[self->range_count++] = (id_range){id, id};
}

void store_scan_more(job_scan *self, const scan_filter *filter) {
    id_range part = filter->ids ? id_set_range_before(filter->ids, self->below) : (id_range){1, self->below - 1};
    int64_t uid = UNSET;
    if (filter->user && !units_parse_integer(filter->user, &uid))
        uid = UNSET;
    const job_filter *indexed = &filter->indexed;
    sqlite3_stmt *row =
        sql("SELECT id, (?3 >> state) & 1 AND coalesce(uid = ?4, 1) AND coalesce(pool = ?5, 1) AND pool IS NOT ?14"
            " AND (?6 IS NULL OR name = ?6) AND (?7 IS NULL OR batch = ?7)"
            " AND (?8 IS NULL OR user = ?8 OR uid & 0xffffffff = ?9)"
            " AND coalesce(submitted_at >= ?10, 1) AND coalesce(submitted_at < ?11, 1) AND (?12 IS NULL OR finished_at "
            "<= ?12)"
            " AND (?13 IS NULL OR origin AND (SELECT name FROM firings WHERE job = jobs.id) = ?13),"
            " name, command, argv FROM jobs NOT INDEXED WHERE id BETWEEN ?1 AND ?2 ORDER BY id DESC",
            "iinissssiiiiss", part.first, part.last, (int)indexed->states, indexed->uid, indexed->pool, indexed->name,
            indexed->batch, filter->user, uid, filter->since, filter->until, filter->latest_end, filter->schedule,
            indexed->hides_notices ? NOTICE_POOL : NULL);
    buffer folded_text = {0};
    if (filter->text)
        text_fold_case(&folded_text, filter->text, strlen(filter->text));
    self->below = part.first > 1 ? part.first : 0;
    /* A long command counts as several jobs. */
    for (int left = JOBS_A_PART; sql_row(row);) {
        int64_t id = sqlite3_column_int64(row, 0);
        if (sqlite3_column_int(row, 1) && (!filter->text || holds_text(row, &folded_text)))
            add_match(self, id);
        left -= 1 + (filter->text ? (sqlite3_column_bytes(row, 3) + sqlite3_column_bytes(row, 4)) / 256 : 0);
        if (left <= 0) {
            self->below = id;
            break;
        }
    }
    sqlite3_reset(row);
    buffer_free(&folded_text);
}
