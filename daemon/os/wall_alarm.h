/* Calls a function on the event loop at a time on the wall clock, and whenever that clock is set. It is never freed. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

typedef struct wall_alarm wall_alarm;

/* Main thread. */
wall_alarm *wall_alarm_create(event_callback_fn callback, void *argument);

/* Any thread. In milliseconds, in place of any earlier time; INT64_MAX for never. */
void wall_alarm_set(const wall_alarm *self, int64_t at);
