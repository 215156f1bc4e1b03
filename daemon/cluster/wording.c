#include "daemon/cluster/wording.h"

#include "proto/base/members.h"
#include "proto/base/text.h"
#include "proto/needs.h"
#include "proto/phrases.h"

#include <sys/param.h>

static void add_shortage(buffer *out, const json_t *shortage) {
    buffer needs = {0};
    buffer lacking = {0};
    needs_from_json(json_object_get(shortage, "needs"), &needs, &(problem){0});
    NEEDS_EACH (each, needs.data) {
        double there = json_number_value(json_object_get(json_object_get(shortage, "there"), each.name));
        phrase_add_shortage(&lacking, each.name, each.amount, (int64_t)(MAX(there, 0) * WHOLE + 0.5),
                            json_string_value(json_object_get(shortage, "holder")));
    }
    buffer_add_text(out, text_at(shortage, "lead"));
    buffer_add(out, lacking.data, lacking.size);
    buffer_free(&needs);
    buffer_free(&lacking);
}

static void add_parents(buffer *out, const json_t *given) {
    int64_t parents[MOST_PARENTS_NAMED + 1];
    size_t count = MIN(json_array_size(given), MOST_PARENTS_NAMED + 1);
    for (size_t i = 0; i < count; i++)
        parents[i] = json_integer_value(json_array_get(given, i));
    phrase_add_parents(out, parents, count);
}

static void word(json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (!json_is_object(value))
        return;
    buffer text = {0};
    int64_t interval;
    if (json_object_get(value, "needs"))
        add_shortage(&text, value);
    else if (json_object_get(value, "parents"))
        add_parents(&text, json_object_get(value, "parents"));
    else if (units_seconds_to_duration(json_number_value(json_object_get(value, "startInterval")), &interval))
        phrase_add_stagger(&text, interval);
    json_object_set_new(object, key, text_to_json_escaped(text.data));
    buffer_free(&text);
}

void wording_complete(json_t *reply) {
    word(reply, "warning");
    word(json_object_get(reply, "job"), "reason");
    size_t index;
    json_t *job;
    json_array_foreach (json_object_get(reply, "jobs"), index, job)
        word(job, "reason");
}
