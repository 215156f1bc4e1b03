/* events, reload, health, shutdown and backup. */
#include "client/link.h"
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static daemon_link jobd;

int verb_events(const invocation *command) {
    require_words(command, 0, 0);
    json_t *request = json_pack("{ss}", "op", "events");
    link_add_option(request, command, "pool");
    link_send(&jobd, request);
    while (fflush(stdout) == 0) {
        json_t *line;
        if (!link_await((daemon_link *[]){&jobd}, 1, -1, true, &line))
            continue;
        if (jobd.was_lost)
            puts("{\"event\":\"missed\",\"count\":null}");
        jobd.was_lost = false;
        if (*text_at(link_expect(line), "event"))
            print_json(line);
        json_decref(line);
    }
    return 1;
}

int verb_reload(const invocation *command) {
    require_words(command, 0, 0);
    json_t *reply = link_call(&jobd, json_pack("{ss}", "op", "reload"));
    if (option_is_on(command, "json"))
        print_json(reply);
    size_t index;
    const json_t *key;
    json_array_foreach (json_object_get(reply, "masked"), index, key)
        say("%s in the config file is masked by `pool set`; `jobctl pool reset` ends that", json_string_value(key));
    json_decref(reply);
    return 0;
}

int verb_health(const invocation *command) {
    enum { PATIENCE_MS = 3000 };
    require_words(command, 0, 0);
    json_t *reply = link_try_once(json_pack("{sssb}", "op", "health", "check", true), PATIENCE_MS);
    if (!reply)
        die("the daemon on %s does not answer", link_socket_path());
    bool is_healthy = is_true_at(reply, "ok");
    if (option_is_on(command, "json"))
        print_json(reply);
    else if (is_healthy)
        puts("ok");
    else
        say("%s", reply_error_message(reply));
    json_decref(reply);
    return !is_healthy;
}

int verb_shutdown(const invocation *command) {
    require_words(command, 0, 0);
    json_decref(link_call(&jobd, json_pack("{sssb}", "op", "shutdown", "now", option_is_on(command, "now"))));
    if (link_calling_job() != UNSET)
        return 0; /* the daemon is waiting for this very job */
    /* The socket closes a moment before the process is gone, and its locks with it. */
    struct ucred peer = {0};
    getsockopt(jobd.connection.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    int process = (int)syscall(SYS_pidfd_open, peer.pid, 0);
    poll(&(struct pollfd){jobd.connection.fd, POLLIN, 0}, 1, -1);
    if (process >= 0)
        poll(&(struct pollfd){process, POLLIN, 0}, 1, 2000);
    return 0;
}

int verb_backup(const invocation *command) {
    require_words(command, 1, 1);
    char *path = paths_absolute(command->words[0]);
    if (!path)
        die("the current directory is gone; give an absolute path");
    json_decref(link_call(&jobd, json_pack("{ssso}", "op", "backup", "path", text_to_json(path, strlen(path)))));
    free(path);
    return 0;
}
