#include "daemon/cluster/links.h"

#include "daemon/cluster/database.h"
#include "proto/base/memory.h"

json_t *links_take(const job_spec *spec, json_t *job, bool keeps_empty) {
    json_t *links = json_array();
    EACH_AFTER_KIND (kind) {
        const char *name = job_spec_after_field(kind)->name;
        size_t count;
        const int64_t *given = job_spec_after(spec, kind, &count);
        if (!count) {
            if (json_object_del(job, name) == 0 && keeps_empty)
                json_object_set_new(job, name, json_null());
            continue;
        }
        id_range *ranges = memory_resize(NULL, count, sizeof *ranges);
        for (size_t i = 0; i < count; i++)
            ranges[i] = (id_range){given[i], given[i]};
        id_set parents = {0};
        id_set_add_unsorted(&parents, ranges, count);
        json_t *sorted = json_array();
        ID_SET_EACH (id, &parents)
            json_array_append_new(sorted, json_integer(id));
        json_object_set_new(job, name, sorted);
        json_array_append_new(
            links, json_pack("{sissso}", "kind", (int)kind, "field", name, "ids", database_ranges(&parents)));
        id_set_free(&parents);
        free(ranges);
    }
    return links;
}
