/* Copies one stream of a job's output from the daemon to this program's stream of the same name, byte for byte. */
#pragma once

#include "client/link.h"

typedef struct {
    int64_t job;
    int stream;      /* 0 stdout, 1 stderr */
    int64_t attempt; /* UNSET for the latest */
    bool follows;    /* waits for more */
    bool goes_on_to_later_attempts;
    const char *tag;       /* it starts each line; or NULL */
    const char *after_tag; /* NULL for a tab */
    bool writes_whole_lines;
    /* The rest starts as zero. */
    int64_t offset;
    buffer held; /* the start of a line */
    bool is_in_line;
    bool has_ended;
    bool is_broken; /* nobody reads it any more */
} output_stream;

void output_stream_ask(const output_stream *self, daemon_link *via);

/* Takes the reply over, and asks for more unless the stream is at its end. */
void output_stream_take(output_stream *self, daemon_link *via, json_t *reply);

/* Moves its attempt and offset to the start of the last so many lines. */
void output_stream_skip_to_last(output_stream *self, daemon_link *via, int64_t lines);

/* For one that does not follow: writes what there is now. The second writes what it holds back, and frees that. */
void output_stream_catch_up(output_stream *self, daemon_link *via);
void output_stream_end(output_stream *self);

/* In place of all that, for a stream that came whole in another reply. */
void output_stream_write_whole(output_stream *self, const json_t *data);
