#include "client/logout.h"

#include "client/screen/terminal.h"
#include "client/subprocess.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/units.h"
#include "proto/token.h"

#include <unistd.h>

/* `text` has words with one blank between them. */
static void add_words(buffer *words, const char *text) {
    size_t start = words->size;
    buffer_add_word(words, text);
    for (char *blank = words->data + start; (blank = strchr(blank, ' ')); blank++)
        *blank = '\0';
}

/* The first line that the command prints; the caller frees it. */
static char *ask(const char *command) {
    buffer words = {0};
    buffer answer = {0};
    add_words(&words, command);
    bool has_answered = subprocess_run(&words, &answer) == 0 && answer.size;
    char *line = has_answered ? memory_format("%.*s", (int)strcspn(answer.data, "\n"), answer.data) : memory_string("");
    buffer_free(&answer);
    buffer_free(&words);
    return line;
}

static bool lingers(void) {
    char *name = ask("id -un");
    char *mark = memory_format("/var/lib/systemd/linger/%s", name);
    bool found = *name && access(mark, F_OK) == 0;
    free(mark);
    free(name);
    return found;
}

static bool is_in_cgroup(const char *part_of_path) {
    buffer cgroups = {0};
    bool found = buffer_read_file(&cgroups, "/proc/self/cgroup", MIB) && strstr(cgroups.data, part_of_path);
    buffer_free(&cgroups);
    return found;
}

/* As after an ssh login on Debian. Such a session lasts as long as its processes. */
static bool is_in_lasting_session(void) {
    if (!is_in_cgroup("/session-"))
        return false;
    char *kills = ask("busctl get-property org.freedesktop.login1 /org/freedesktop/login1 "
                      "org.freedesktop.login1.Manager KillUserProcesses");
    bool lasts = strcmp(kills, "b false") == 0;
    free(kills);
    return lasts;
}

static void add_variables(buffer *words) {
    static const char *const names[] = {"HOME", "PATH", "TZ", "TZDIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        buffer_format(words, value ? "--setenv=%s=%s" : "--property=UnsetEnvironment=%s%s", names[i],
                      value ? value : "");
        buffer_add_word(words, "");
    }
}

bool logout_start_as_service(const char *program, const char *log_path) {
    if (!paths_show_systemd() || (geteuid() && is_in_lasting_session() && !lingers()))
        return false;
    json_t *token = token_create();
    buffer words = {0};
    add_words(&words, geteuid() ? "systemd-run --user" : "systemd-run --system");
    /* With ExitType, running jobs outlive a daemon that is killed, and still get TERM when the manager stops. */
    add_words(&words, "--quiet --collect --no-ask-password --property=Type=notify --property=ExitType=cgroup "
                      "--property=OOMPolicy=continue --property=TasksMax=infinity --property=StandardError=inherit");
    buffer_format(&words, "--unit=jobd-%s%c--property=StandardOutput=append:%s%c",
                  json_string_value(token) + json_string_length(token) - 8, 0, log_path, 0);
    add_variables(&words);
    buffer_add_word(&words, program);
    bool has_started = subprocess_run(&words, NULL) == 0;
    buffer_free(&words);
    json_decref(token);
    return has_started;
}

void logout_warn(bool is_service) {
    if (!paths_show_systemd() || (is_service ? !geteuid() || lingers() : is_in_lasting_session()))
        return;
    if (is_service)
        say("warning: systemd will stop it, and its jobs, when you log out; `loginctl enable-linger` prevents that");
    else
        say("warning: systemd will stop it, and its jobs, with the session or unit that ran this command; to prevent "
            "that, run `loginctl enable-linger` and use jobd's own service, as in `man jobd-operations`");
}
