#include "conf/calendar/schedule_rule.h"

#include "conf/calendar/time_zone.h"

static const char *const OVERLAPS[] = {"skip", "queue", "replace", "allow", NULL};

#define AT(member) offsetof(schedule_rule, member)
const field SCHEDULE_FIELDS[] = {
    {"cron", FIELD_TEXT, AT(cron), 1, LONGEST_CRON_EXPRESSION,
     .help = "five fields as in a crontab, seven with seconds and year, or a macro such as @daily"},
    {"tz", FIELD_TEXT, AT(zone), 1, 200, .help = "the IANA zone of --cron (default: the daemon's)"},
    {"fixedRate", FIELD_DURATION, AT(fixed_rate), 1, LONGEST_DURATION_MS, .help = "the time from start to start"},
    {"fixedDelay", FIELD_DURATION, AT(fixed_delay), 1, LONGEST_DURATION_MS,
     .help = "the time from one run's end to the next"},
    {"initialDelay", FIELD_DURATION, AT(initial_delay), .help = "fire no sooner than this long from now"},
    {"overlap", FIELD_CHOICE, AT(overlap), .help = "what to do while the last run lasts (default: skip)",
     .choices = OVERLAPS},
    {"catchUp", FIELD_BOOLEAN, AT(catches_up), .help = "run once for all that were missed while the daemon was down"},
    {"jitter", FIELD_DURATION, AT(jitter), .help = "delay every run by one fixed draw of up to this"},
    {"stopOnFailure", FIELD_BOOLEAN, AT(stops_on_failure), .help = "pause the schedule when a run fails"},
    {0},
};

bool schedule_rule_check_form(const schedule_rule *self, const char **warning, problem *why) {
    cron_expression expression = {0};
    *warning = NULL;
    if ((self->cron.data != NULL) + (self->fixed_rate != UNSET) + (self->fixed_delay != UNSET) != 1)
        return FAIL_BAD(why, "a schedule needs exactly one of cron, fixedRate and fixedDelay");
    if (self->zone.data && !self->cron.data)
        return FAIL_BAD(why, "tz goes only with cron");
    if (self->fixed_delay != UNSET ? self->overlap != UNSET
                                   : self->fixed_rate != UNSET && self->overlap == OVERLAP_ALLOW)
        return FAIL_BAD(why, "overlap: runs at a fixed rate or delay never overlap");
    if (self->cron.data && strncmp(self->cron.data, "@every ", 7) == 0)
        return FAIL_BAD(why, "cron: there is no @every; give fixedRate (--fixed-rate) instead");
    if (self->cron.data && strstr(self->cron.data, "TZ="))
        return FAIL_BAD(why, "cron: the zone is not part of the expression; give it as tz (--tz)");
    if (self->cron.data && !cron_expression_parse(self->cron.data, 0, &expression, why))
        return FAIL_AT(why, "cron: ");
    *warning = expression.warning;
    return true;
}

bool schedule_rule_check(const schedule_rule *self, const char **warning, problem *why) {
    return schedule_rule_check_form(self, warning, why) && (!self->zone.data || time_zone_check(self->zone.data, why));
}

json_t *schedule_rule_take(json_t *request, problem *why) {
    json_t *given = json_object();
    for (const field *entry = SCHEDULE_FIELDS; entry->name; entry++) {
        json_object_set(given, entry->name, json_object_get(request, entry->name));
        json_object_del(request, entry->name);
    }
    schedule_rule rule;
    fields_init(SCHEDULE_FIELDS, &rule);
    const char *warning;
    const json_t *key = json_object_get(request, "key");
    bool valid = fields_parse(SCHEDULE_FIELDS, &rule, given, "field", why) &&
                 schedule_rule_check(&rule, &warning, why) &&
                 (!key || json_is_null(key) || FAIL_BAD(why, "key: " WHY_NO_KEY));
    json_t *taken = valid ? fields_to_json(SCHEDULE_FIELDS, &rule) : NULL;
    fields_free(SCHEDULE_FIELDS, &rule);
    json_decref(given);
    return taken;
}
