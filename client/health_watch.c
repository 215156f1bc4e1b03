#include "client/health_watch.h"

#include "client/progress.h"
#include "client/screen/terminal.h"
#include "proto/base/clock.h"
#include "proto/exchange.h"

#include <sys/param.h>

enum { FIRST_PAUSE_MS = 1000, LONGEST_PAUSE_MS = 5000, PATIENCE_MS = 250 };

static void ask_and_tell(const char *socket_path) {
    static char told[sizeof(problem)];
    exchange jobd = {.path = socket_path, .patience_ms = PATIENCE_MS};
    json_t *reply = exchange_ask(&jobd, json_pack("{ss}", "op", "health"));
    exchange_close(&jobd);
    const json_t *error = json_object_get(reply, "error");
    const char *message = text_at(error, "message");
    /* Any other answer, as from a daemon that is busy or does not know the op, says nothing. */
    if ((is_true_at(reply, "ok") || has_text(error, "code", "storage")) && strcmp(message, told) != 0) {
        progress_erase();
        say("%s", *message ? message : "the daemon starts jobs again");
        snprintf(told, sizeof told, "%s", message);
    }
    json_decref(reply);
}

int64_t health_watch(const char *socket_path) {
    static int64_t pause_ms;
    static int64_t ask_at;
    if (clock_steady_ms() < ask_at)
        return ask_at;
    if (pause_ms)
        ask_and_tell(socket_path);
    pause_ms = MIN(pause_ms + FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    ask_at = clock_steady_ms() + pause_ms;
    return ask_at;
}
