#include "daemon/runner/job_variables.h"

#include "proto/base/env_file.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"

#include <errno.h>

/* What the daemon tells the job is not the file's to change. */
static bool is_from_daemon(const char *variable, bool has_gpus) {
    return strncmp(variable, "JOBD_", 5) == 0 || (has_gpus && (strncmp(variable, "CUDA_VISIBLE_DEVICES=", 21) == 0 ||
                                                               strncmp(variable, "CUDA_DEVICE_ORDER=", 18) == 0));
}

char **job_variables_read(const launch_plan *plan, problem *why) {
    static buffer text;
    static buffer environment;
    if (!buffer_read_file(&text, plan->env_file, LARGEST_ENV_FILE)) {
        if (errno == EFBIG)
            problem_set(why, PROBLEM_TOO_LARGE, "it is larger than 1 MiB");
        return NULL;
    }
    for (char **each = plan->variables; *each; each++)
        buffer_add_word(&environment, *each);
    bool has_gpus = environment_get(&environment, "JOBD_RESOURCE_GPUS");
    if (!env_file_parse(&text, &environment, why))
        return NULL;
    for (char **each = plan->variables; *each; each++)
        if (is_from_daemon(*each, has_gpus))
            environment_set(&environment, *each);
    static char **variables;
    variables = memory_zeroed((plan->request->variable_count + MOST_VARIABLES_IN_A_FILE + 1) * sizeof *variables);
    size_t count = 0;
    BUFFER_EACH_WORD (variable, &environment)
        variables[count++] = (char *)variable;
    return variables;
}
