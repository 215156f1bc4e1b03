#include "conf/time_zone.h"

#include "proto/buffer.h"
#include "proto/memory.h"

#include <time.h>

enum { LONGEST_ZONE = 200 };

/* It is rewritten in place, since setenv would move the environment under other threads. */
static char variable[3 + LONGEST_ZONE + 1] = "TZ=";
static char own_zone[LONGEST_ZONE + 1];

static void choose(const char *zone) {
    if (strcmp(variable + 3, zone) == 0)
        return;
    snprintf(variable + 3, sizeof variable - 3, "%s", zone);
    tzset();
}

void time_zone_init(void) {
    const char *given = getenv("TZ");
    snprintf(own_zone, sizeof own_zone, "%s", given ? given : ":/etc/localtime");
    putenv(variable);
    tzset();
    choose(own_zone);
}

bool time_zone_check(const char *zone, problem *why) {
    const char *folder = getenv("TZDIR");
    char *path = memory_format("%s/%s", folder ? folder : "/usr/share/zoneinfo", zone);
    buffer start = {0};
    /* The zones under right/ count leap seconds, which the system's clock does not. */
    if (strlen(zone) <= LONGEST_ZONE && *zone != '/' && !strchr(zone, '.') && strncmp(zone, "right/", 6) != 0)
        buffer_read_file(&start, path, 0);
    bool exists = strcmp(zone, "UTC") == 0 || (start.size && strncmp(start.data, "TZif", 4) == 0);
    buffer_free(&start);
    free(path);
    return exists || FAIL_BAD(why, "unknown time zone \"%.80s\"; give an IANA name such as Europe/Berlin", zone);
}

int64_t time_zone_offset(const char *zone, int64_t seconds) {
    choose(zone ? zone : own_zone);
    struct tm local;
    return localtime_r(&(time_t){seconds}, &local) ? local.tm_gmtoff : 0;
}

units_text time_zone_format(const char *zone, int64_t seconds) {
    int minutes = (int)(time_zone_offset(zone, seconds) / 60);
    struct tm local;
    units_text out;
    size_t length =
        strftime(out.text, sizeof out.text, "%FT%T", gmtime_r(&(time_t){seconds + minutes * INT64_C(60)}, &local));
    snprintf(out.text + length, sizeof out.text - length, "%c%02d:%02d", minutes < 0 ? '-' : '+', abs(minutes) / 60,
             abs(minutes) % 60);
    return out;
}
