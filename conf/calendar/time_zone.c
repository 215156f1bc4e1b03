#include "conf/calendar/time_zone.h"

#include "proto/base/buffer.h"
#include "proto/base/memory.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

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

static bool has_rules(const char *zone) {
    const char *folder = getenv("TZDIR");
    char *path =
        *zone == '/' ? memory_string(zone) : memory_format("%s/%s", folder ? folder : "/usr/share/zoneinfo", zone);
    buffer start = {0};
    buffer_read_file(&start, path, 0);
    bool exists = start.size && strncmp(start.data, "TZif", 4) == 0;
    buffer_free(&start);
    free(path);
    return exists;
}

bool time_zone_check(const char *zone, problem *why) {
    /* The zones under right/ count leap seconds, which the system's clock does not. */
    bool is_name =
        strlen(zone) <= LONGEST_ZONE && *zone != '/' && !strchr(zone, '.') && strncmp(zone, "right/", 6) != 0;
    return strcmp(zone, "UTC") == 0 || strcmp(zone, "Etc/UTC") == 0 || (is_name && has_rules(zone)) ||
           FAIL_BAD(why, "unknown time zone \"%.80s\"; give an IANA name such as Europe/Berlin", zone);
}

bool time_zone_is_installed(const char *zone, problem *why) {
    const char *name = zone ? zone : own_zone + (*own_zone == ':');
    char target[PATH_MAX] = "";
    if (has_rules(name))
        return true;
    /* No /etc/localtime at all means UTC, unlike a link that leads nowhere. */
    if (*name == '/' && readlink(name, target, sizeof target - 1) < 0)
        return true;
    name = *target ? target : name;
    bool spells_out_rules = !zone && strcspn(name, "0123456789") < strcspn(name, "/");
    return !*name || spells_out_rules || strcmp(basename(name), "UTC") == 0 ||
           FAIL_BAD(why, "%s time zone %.120s is not installed; install its rules, or name another zone",
                    zone ? "its" : "the daemon's", name);
}

void time_zone_forget(void) {
    choose("UTC0");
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
