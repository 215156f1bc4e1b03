#include "client/leftovers.h"

#include "client/link.h"
#include "client/screen/terminal.h"
#include "proto/base/shell_text.h"
#include "proto/exchange.h"

#include <inttypes.h>

enum { PATIENCE_MS = 1000 };

/* Where no daemon answers yet, the pool is taken to have the usual one. */
static const char *interpreter_of(const job_spec *spec) {
    static json_t *by_pool;
    if (spec->interpreter.data)
        return spec->interpreter.data;
    if (!by_pool && link_socket_path()) {
        exchange jobd = {.path = link_socket_path(), .patience_ms = PATIENCE_MS};
        json_t *stats = exchange_ask(&jobd, json_pack("{ss}", "op", "stats"));
        by_pool = json_pack("{sO*}", "pools", json_object_get(stats, "pools"));
        json_decref(stats);
        exchange_close(&jobd);
    }
    const char *of_pool =
        text_at(json_object_get(json_object_get(by_pool, "pools"), job_spec_pool(spec)), "interpreter");
    return *of_pool ? of_pool : DEFAULT_INTERPRETER;
}

void leftovers_warn_ahead(const char *command, const job_spec *spec, size_t line) {
    static bool has_warned;
    if (has_warned || !command || !strchr(command, '&'))
        return;
    shell_findings found = shell_text_examine(command);
    char place[32] = "";
    if (line)
        snprintf(place, sizeof place, "line %zu: ", line);
    if (found.has_bash_redirection && shell_misreads_bash_redirection(interpreter_of(spec))) {
        say("warning: %s%s reads `&>` as `&` and then `>`, and so puts the command in the background; write "
            "`>FILE 2>&1`, or give --interpreter /bin/bash",
            place, interpreter_of(spec));
        has_warned = true;
    } else if (found.leaves_background && spec->leftovers == UNSET && shell_is_posix(interpreter_of(spec))) {
        say("warning: %swhat `&` puts in the background is stopped when the command ends; end it with `wait`, or give "
            "--leftovers keep",
            place);
        has_warned = true;
    }
}

void leftovers_describe(buffer *out, const json_t *job) {
    int64_t count = integer_at(job, "leftoversKilled");
    if (count)
        buffer_format(out, "%" PRId64 " background process%s stopped at the job's end; " LEFTOVERS_REMEDY, count,
                      count == 1 ? " was" : "es were");
}
