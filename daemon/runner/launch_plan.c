#include "daemon/runner/launch_plan.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* "" if the request has ended. */
static const char *take_word(const char **at, const char *end) {
    const char *word = *at;
    const char *nul = memchr(word, 0, (size_t)(end - word));
    *at = nul ? nul + 1 : end;
    return nul ? word : "";
}

static void read_extras(launch_plan *plan, const char *at, const char *end) {
    plan->cgroup = take_word(&at, end);
    plan->granted = take_word(&at, end);
    plan->pam_service = take_word(&at, end);
    plan->user = take_word(&at, end);
    plan->env_file = take_word(&at, end);
    memcpy(&plan->extras, at, MIN(sizeof plan->extras, (size_t)(end - at)));
}

bool launch_plan_parse(launch_plan *plan, char *bytes, size_t size) {
    const start_request *request = (const start_request *)(void *)bytes;
    if (size < sizeof *request || request->group_count > size || request->argument_count > size ||
        request->variable_count > size || request->input_size > size || !request->argument_count || request->slot < 0 ||
        request->slot >= JOURNAL_SLOTS)
        return false;
    size_t at = sizeof *request + request->group_count * sizeof(gid_t);
    size_t end = size - request->input_size;
    size_t first_variable = 2 + request->argument_count + 1;
    size_t count = first_variable + request->variable_count;
    char **words = memory_zeroed((count + 1) * sizeof *words);
    for (size_t i = 0; i < count; i++) {
        if (i == first_variable - 1)
            continue; /* the NULL that ends the arguments */
        const char *nul = at < end ? memchr(bytes + at, 0, end - at) : NULL;
        if (!nul) {
            free(words);
            return false;
        }
        words[i] = bytes + at;
        at = (size_t)(nul - bytes) + 1;
    }
    *plan = (launch_plan){.request = request,
                          .size = size,
                          .groups = (const gid_t *)(const void *)(request + 1),
                          .words = words,
                          .output_prefix = words[0],
                          .cwd = words[1],
                          .arguments = words + 2,
                          .variables = words + first_variable,
                          .input = bytes + end};
    read_extras(plan, bytes + at, bytes + end);
    return true;
}
