/* The event loop, which runs on the main thread and never blocks. Any thread may post to it and set its timers. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* Part of the poster's own struct, which must live until `deliver` is called. */
typedef struct loop_message {
    void (*deliver)(struct loop_message *self);
    TAILQ_ENTRY(loop_message) link;
} loop_message;

void loop_init(void);
struct event_base *loop_base(void);
void loop_post(loop_message *message);

/* Runs until loop_stop. */
void loop_run(void);
void loop_stop(void);

/* Handles what is ready now, and returns. */
void loop_run_once(void);

enum { LOOP_TICK_MS = 10 };

/* Sets a timer made with evtimer_new, in place of any earlier time. It may fire up to a tick early. */
void loop_set_timer(struct event *timer, int64_t delay_ms);
