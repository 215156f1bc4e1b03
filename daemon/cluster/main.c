/* jobd-cluster: joins a daemon to a queue that several share in PostgreSQL. */
#include "conf/calendar/time_zone.h"
#include "daemon/cluster/agent.h"
#include "daemon/cluster/dispatcher.h"
#include "daemon/cluster/maintenance.h"
#include "daemon/cluster/notifications.h"
#include "daemon/cluster/server.h"
#include "daemon/cluster/session.h"
#include "daemon/os/accounts.h"
#include "daemon/os/log.h"
#include "daemon/os/unix_socket.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/job_spec.h"
#include "proto/version.h"

#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

static bool check_label(const char *label, problem *why) {
    return job_spec_check_label(label, why) &&
           ((strncmp(label, "node=", 5) != 0 && strncmp(label, "notifier=", 9) != 0) ||
            FAIL_BAD(why, "the keys node and notifier are built in; --node gives the node its name"));
}

#define AT(member) offsetof(agent_settings, member)
static const field OPTIONS[] = {
    {"database", FIELD_TEXT, AT(database), 0, 65536, .help = "a libpq connection string; required"},
    {"node", FIELD_NAME, AT(node), .help = "this node's name (default: the host's)"},
    {"daemon-socket", FIELD_TEXT, AT(daemon_socket), 1, PATH_MAX,
     .help = "the socket of this node's jobd (default: its default)"},
    {"socket", FIELD_TEXT, AT(socket), 1, PATH_MAX, .help = "where to listen (default: cluster.sock beside that)"},
    {"label", FIELD_LABELS, AT(labels), 1, LONGEST_NODE_LABEL, .check_label = check_label,
     .help = "KEY=VALUE, for the jobs' --on; may be repeated"},
    {"allow-root", FIELD_BOOLEAN, AT(allows_root), .help = "run root's jobs too"},
    {"lease", FIELD_DURATION, AT(lease), 1, DAY_MS,
     .help = "how long this node may be silent and keep its jobs (default: 30s)"},
    {"output-limit", FIELD_SIZE, AT(output_limit), 0, LARGEST_SIZE,
     .help = "the highest outputLimit that a job gets (default: 1GiB)"},
    {"history-age", FIELD_DURATION, AT(history_age), .help = "how long ended jobs are kept (default: 30d)",
     .may_be_unbounded = true},
    {"history-jobs", FIELD_INTEGER, AT(history_jobs), 0, INT32_MAX, .help = "how many (default: 1000000)",
     .may_be_unbounded = true},
    {"history-bytes", FIELD_SIZE, AT(history_bytes), 0, LARGEST_SIZE, .help = "with how much output (default: 10GiB)",
     .may_be_unbounded = true},
    {0},
};

static _Noreturn void leave_with_usage(int status) {
    FILE *out = status ? stderr : stdout;
    fputs("usage: jobd-cluster --database CONNINFO [--node NAME] [--daemon-socket PATH] [--socket PATH] [OPTIONS]\n\n"
          "Joins the jobd beside it to a queue that several hosts share in PostgreSQL. It stays in the foreground.\n\n",
          out);
    for (const field *each = OPTIONS; each->name; each++)
        fprintf(out, "  --%-14s %s\n", each->name, each->help);
    exit(status);
}

static void parse_options(int argc, char **argv) {
    struct option known[COUNT_OF(OPTIONS) + 2] = {{"help", no_argument, NULL, 'h'},
                                                  {"version", no_argument, NULL, 'v'}};
    for (int i = 0; OPTIONS[i].name; i++)
        known[i + 2] = (struct option){OPTIONS[i].name, OPTIONS[i].kind != FIELD_BOOLEAN, NULL, UCHAR_MAX + i};
    fields_init(OPTIONS, &agent);
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        problem why;
        if (option == 'v')
            exit(puts("jobd-cluster " JOBD_VERSION) < 0);
        if (option < UCHAR_MAX)
            leave_with_usage(option == 'h' ? 0 : 2);
        const field *entry = &OPTIONS[option - UCHAR_MAX];
        if (!(entry->kind == FIELD_LABELS ? field_add_label : field_parse_text)(entry, &agent, optarg ? optarg : "true",
                                                                                &why)) {
            log_message(LOG_ERR, "--%s", why.message);
            exit(2);
        }
    }
    if (optind < argc || !agent.database.data)
        leave_with_usage(2);
}

/* Takes the path over. */
static void set_path(buffer *setting, char *path) {
    if (!path)
        log_fatal("cannot tell where the sockets are; give absolute paths with --daemon-socket and --socket");
    buffer_free(setting);
    buffer_add_text(setting, path);
    free(path);
}

static void fill_in_defaults(void) {
    fields_copy_missing(OPTIONS, &agent,
                        &(agent_settings){.lease = 30 * SECOND_MS,
                                          .output_limit = GIB,
                                          .history_age = 30 * DAY_MS,
                                          .history_jobs = 1000000,
                                          .history_bytes = 10 * GIB});
    if (agent.lease < SECOND_MS)
        log_fatal("--lease: must be at least 1s");
    if (agent.output_limit > GIB)
        log_fatal("--output-limit: must be at most 1GiB");
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    problem why;
    if (!agent.node.data && !field_parse_text(field_find(OPTIONS, "node"), &agent, host, &why))
        log_fatal("give --%s", why.message);
    char *state = paths_default_state();
    set_path(&agent.daemon_socket,
             agent.daemon_socket.data ? paths_absolute(agent.daemon_socket.data) : paths_default_socket(state));
    set_path(&agent.socket,
             agent.socket.data ? paths_absolute(agent.socket.data) : paths_cluster_socket(agent.daemon_socket.data));
    free(state);
    if (strcmp(agent.socket.data, agent.daemon_socket.data) == 0)
        log_fatal("--socket must differ from --daemon-socket");
    if (!paths_socket_address(agent.daemon_socket.data, &(struct sockaddr_un){0}, &why))
        log_fatal("%s", why.message);
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    fill_in_defaults();
    session_check_settings();
    time_zone_init();
    account_of_owner();
    json_object_seed(0);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);

    notifications_init();
    server_start();
    log_message(LOG_NOTICE, "version " JOBD_VERSION " is listening on %s", agent.socket.data);
    notifications_start();
    dispatcher_start();
    maintenance_start();
    sigwait(&endings, &(int){0});

    /* Whatever the threads are doing is as safe to break off as in a crash. */
    unix_socket_remove(agent.socket.data);
    log_message(LOG_NOTICE, "stopped");
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    _exit(0);
}
