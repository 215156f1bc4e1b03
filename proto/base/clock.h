/* The clocks that jobd reads. Any thread. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_microseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* For times that are stored or shown: milliseconds since 1970. */
static inline int64_t clock_wall_ms(void) {
    return clock_microseconds(CLOCK_REALTIME) / 1000;
}

/* For durations. */
static inline int64_t clock_steady_us(void) {
    return clock_microseconds(CLOCK_MONOTONIC);
}

static inline int64_t clock_steady_ms(void) {
    return clock_steady_us() / 1000;
}

/* Unlike the steady clock, it goes on while the machine is suspended. */
static inline int64_t clock_since_boot_ms(void) {
    return clock_microseconds(CLOCK_BOOTTIME) / 1000;
}

static inline struct timespec clock_timespec(int64_t microseconds) {
    return (struct timespec){.tv_sec = microseconds / 1000000, .tv_nsec = microseconds % 1000000 * 1000};
}

static inline void clock_sleep_ms(int64_t milliseconds) {
    struct timespec pause = clock_timespec(milliseconds * 1000);
    nanosleep(&pause, NULL);
}
