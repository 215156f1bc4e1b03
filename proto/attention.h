/* What needs a person's attention, decided once for the page and for `top`. It follows the rules in conf/alerts.yml,
 * without their waiting times. Any thread. */
#pragma once

#include <jansson.h>

enum { LATE_SECONDS = 60 };         /* for a queued job or a firing */
enum { MOST_AWAITING_ROOM = 1000 }; /* `waitingForRoomCount` stops here */

/* Adds `concerns` to a reply of the op `metrics`, the most urgent first. */
void attention_add_concerns(json_t *figures);
