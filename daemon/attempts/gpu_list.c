#include "daemon/attempts/gpu_list.h"

#include "daemon/attempts/hooks.h"
#include "proto/base/environment.h"
#include "proto/needs.h"

#include <unistd.h>

#define PROGRAM "nvidia-smi"

enum { TIMEOUT_MS = 60000, EXIT_NO_PROGRAM = 127, MOST_DIGITS = 4 };

/* Indexes rise, which also keeps one from being listed twice. */
static bool read_indexes(char *lines, buffer *devices, problem *why) {
    int64_t last = -1;
    for (char *line; (line = strsep(&lines, "\r\n"));) {
        const char *word = line + strspn(line, " ");
        int64_t index;
        if (!*word)
            continue;
        if (strlen(word) > MOST_DIGITS || !units_parse_integer(word, &index) || index <= last)
            return FAIL(why, PROBLEM_CONFLICT, PROGRAM " printed \"%.80s\" in place of a GPU's index", word);
        needs_add_device(devices, needs_format_number(index * WHOLE).text);
        last = index;
    }
    return true;
}

bool gpu_list_ask(buffer *devices, problem *why) {
    static const char arguments[] = PROGRAM "\0--query-gpu=index\0--format=csv,noheader";
    hook *call = hook_create_empty(PROGRAM, DEFAULT_POOL);
    job_spec *spec = hook_spec(call);
    spec->timeout = TIMEOUT_MS;
    buffer_add(&spec->argv, arguments, sizeof arguments);
    for (char **each = environ; *each; each++)
        if (strchr(*each, '=') && **each != '=')
            environment_set(&spec->env, *each);
    buffer output = {0};
    int64_t exit_code;
    bool is_good = hook_run_for_output(call, &output, &exit_code, why) && read_indexes(output.data, devices, why);
    if (exit_code == EXIT_NO_PROGRAM)
        problem_set(why, PROBLEM_NOT_FOUND,
                    PROGRAM " is not in the daemon's PATH; the config's [resources] can name the gpus");
    buffer_free(&output);
    hook_free(call);
    return is_good;
}
