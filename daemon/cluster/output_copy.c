#include "daemon/cluster/output_copy.h"

#include "daemon/cluster/local.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/units.h"
#include "proto/frame.h"

#include <sys/param.h>

enum {
    LEAST_PAUSE_MS = 200,
    CLAIMS_AT_ONCE = 8,
    MOST_BYTES_A_TURN = 4 * MIB,
    NEWEST_BYTES = 8 * KIB,
    NEWEST_PAUSE_MS = 1000
};

static const char *const STREAMS[] = {"stdout", "stderr"};

static int64_t rounds;

static int64_t due_time(const claim *self) {
    return !self->has_started || claim_is_complete(self) ? UNBOUNDED : self->copy_at;
}

int64_t output_copy_next_time(void) {
    int64_t next = UNBOUNDED;
    EACH_CLAIM (each)
        next = MIN(next, due_time(each));
    return next;
}

/* For store_output. */
static json_t *piece_of(const claim *self, const char *stream, int64_t from, int64_t next, json_t *data) {
    return json_pack("{sIsIsssIsIsO}", "id", (json_int_t)self->id, "fence", (json_int_t)self->fence, "stream", stream,
                     "from", (json_int_t)from, "next", (json_int_t)next, "data", data);
}

/* The newest output past the limit is a stream of its own, which each copy replaces. Returns about its size. */
static int64_t take_newest(claim *self, int stream, const json_t *newest, json_t *pieces) {
    static const char *const names[] = {"newest stdout", "newest stderr"};
    int64_t next = integer_at(newest, "next");
    if (next <= self->copied[stream].newest_end)
        return 0;
    json_array_append_new(pieces, piece_of(self, names[stream], 0, next, json_object_get(newest, "data")));
    self->copied[stream].newest_end = next;
    self->copied[stream].newest_at = clock_steady_ms() + NEWEST_PAUSE_MS;
    return NEWEST_BYTES;
}

/* Returns how many bytes the reply had. */
static int64_t take_piece(claim *self, int stream, const json_t *reply, json_t *pieces) {
    if (self->copied[stream].is_complete)
        return 0;
    bool has_failed = !is_true_at(reply, "ok");
    if (self->has_ended && (has_failed || is_true_at(reply, "lost")))
        claim_note_output_loss(self);
    self->copied[stream].is_complete = self->has_ended && (has_failed || is_true_at(reply, "eof"));
    int64_t from = self->copied[stream].offset;
    int64_t next = integer_at(reply, "next");
    /* Past a gap, the stream is as it ended; that is read once the end is known. */
    if (next <= from || (!self->has_ended && integer_at(reply, "skipped")))
        return 0;
    json_array_append_new(pieces, piece_of(self, STREAMS[stream], from, next, json_object_get(reply, "data")));
    self->copied[stream].offset = next;
    return next - from - integer_at(reply, "skipped");
}

static json_t *request_for(const claim *self, int stream) {
    /* A daemon of an older version gives no facts, and would refuse the field. */
    bool wants_newest = local.facts && clock_steady_ms() >= self->copied[stream].newest_at;
    return json_pack("{sssIsisssIso*}", "op", "logs", "id", (json_int_t)self->local_id, "attempt", 1, "stream",
                     STREAMS[stream], "offset", (json_int_t)self->copied[stream].offset, "newest",
                     wants_newest ? json_integer(NEWEST_BYTES) : NULL);
}

static bool gather_some(claim *const *chosen, size_t count, int64_t copy_again_at, json_t *pieces, int64_t *bytes) {
    rounds++;
    json_t *requests = json_array();
    for (size_t i = 0; i < 2 * count; i++)
        json_array_append_new(requests, request_for(chosen[i / 2], (int)(i % 2)));
    json_t *replies = local_ask_all(requests);
    for (size_t i = 0; replies && i < count; i++) {
        int64_t size = 0;
        for (int stream = 0; stream < 2; stream++) {
            const json_t *reply = json_array_get(replies, 2 * i + (size_t)stream);
            size += take_piece(chosen[i], stream, reply, pieces);
            size += take_newest(chosen[i], stream, json_object_get(reply, "newest"), pieces);
        }
        chosen[i]->copy_at = chosen[i]->has_ended || size >= LARGEST_OUTPUT_PIECE / 2 ? 0 : copy_again_at;
        chosen[i]->copied_in_round = rounds;
        *bytes += size;
    }
    json_decref(replies);
    return replies != NULL;
}

static int by_last_copy(const void *left, const void *right) {
    int64_t difference = (*(claim *const *)left)->copied_in_round - (*(claim *const *)right)->copied_in_round;
    return (difference > 0) - (difference < 0);
}

bool output_copy_gather(json_t *pieces) {
    int64_t now = clock_steady_ms();
    /* The more jobs run, the less often each is read; all at the same moments, so that they share a commit. */
    int64_t pause = LEAST_PAUSE_MS;
    EACH_CLAIM (each)
        pause += each->has_started;
    int64_t again_at = (now / LEAST_PAUSE_MS + pause / LEAST_PAUSE_MS) * LEAST_PAUSE_MS;
    claim **due = NULL;
    size_t count = 0;
    EACH_CLAIM (each) {
        if (due_time(each) > now)
            continue;
        if (!each->copied_in_round) /* so that a stream of new jobs cannot starve the others */
            each->copied_in_round = rounds;
        due = memory_grow(due, count, sizeof(claim *));
        due[count++] = each;
    }
    /* In turns, since a few jobs may have more than all that is copied now. */
    if (count)
        qsort(due, count, sizeof(claim *), by_last_copy);
    bool has_daemon = true;
    int64_t bytes = 0;
    for (size_t done = 0; has_daemon && done < count && bytes < MOST_BYTES_A_TURN; done += CLAIMS_AT_ONCE)
        has_daemon = gather_some(due + done, MIN(count - done, CLAIMS_AT_ONCE), again_at, pieces, &bytes);
    free(due);
    return has_daemon;
}
