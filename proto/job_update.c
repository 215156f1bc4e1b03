#include "proto/job_update.h"

#include "proto/base/memory.h"

bool job_update_read(const json_t *set, job_spec *given, problem *why) {
    fields_init(JOB_FIELDS, given);
    return fields_parse(JOB_FIELDS, given, set, "field", why) &&
           (json_object_size(set) || FAIL_BAD(why, "it names no field")) &&
           (!json_object_get(set, "user") || FAIL_BAD(why, "a job's user cannot be changed; submit it anew"));
}

json_t *job_update_name_fields(const json_t *set, const job_spec *given) {
    static const char *const rivals[][2] = {
        {"command", "argv"}, {"argv", "command"}, {"argv", "interpreter"}, {"delay", "at"}, {"at", "delay"}};
    json_t *named = json_copy((json_t *)set);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        if (field_is_set(field_find(JOB_FIELDS, rivals[i][0]), given) && !json_object_get(named, rivals[i][1]))
            json_object_set_new(named, rivals[i][1], json_null());
    return named;
}
