/* How far the database had come when a change was last acknowledged, kept in a file beside it. SQLite takes a damaged
 * or missing log for a shorter one, and only this can tell. The file is written after each commit's sync and is never
 * synced itself: it may lag, but is never ahead of an intact database. Store thread only, once that runs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WATERMARK_FILE "watermark"

typedef struct {
    int64_t commits;
    int64_t highest_id;
    int64_t last_claiming_commit;
    int64_t highest_claimed_id; /* no job above it has ever started */
} watermark;

/* All zero if the file is missing or damaged. It needs no database. */
watermark watermark_read(void);

/* Once the database is open, and before it is migrated from this version. */
void watermark_load(int64_t version);

/* How many acknowledged commits the database lacks. */
int64_t watermark_lost_commits(void);
bool watermark_has_lost_claims(void);

/* Ends the daemon with a message if it lacks any. */
void watermark_refuse_loss(void);

/* Inside a transaction. */
void watermark_note_claim(int64_t job);

/* Just before and just after the commit of a transaction that has changed something. */
void watermark_advance(void);
void watermark_save(void);
