/* top and web, which are programs of their own so that jobctl need not load their libraries. */
#include "client/link.h"
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#include <errno.h>
#include <unistd.h>

static _Noreturn void become(const invocation *command, const char *name, const char *argument) {
    static daemon_link jobd;
    require_words(command, 0, 0);
    /* Starts the daemon or says why there is none, as for any verb. */
    json_decref(link_call(&jobd, json_pack("{ss}", "op", "stats")));
    char *program = paths_helper(name);
    execl(program, name, link_socket_path(), argument, NULL);
    die("cannot start %s: %m%s", program,
        errno == ENOENT && strcmp(name, "jobctl-top") == 0 ? "; it is built only where ncurses is" : "");
}

int verb_top(const invocation *command) {
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        die("top needs a terminal; for scripts there are `jobctl stats` and `jobctl list`");
    become(command, "jobctl-top", NULL);
}

int verb_web(const invocation *command) {
    int64_t port = value_or(option_number(command, "port", FIELD_INTEGER), 0);
    if (port > UINT16_MAX)
        usage_error(command, "--port: must be at most 65535");
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", (int)port);
    become(command, "jobctl-web", address);
}
