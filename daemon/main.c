/* jobd: the daemon. */
#include "conf/calendar/time_zone.h"
#include "conf/config_files.h"
#include "daemon/attempts/stop_jobs.h"
#include "daemon/jobs/batch_notices.h"
#include "daemon/jobs/delays.h"
#include "daemon/jobs/drain.h"
#include "daemon/jobs/recovery.h"
#include "daemon/jobs/steering.h"
#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/os/children.h"
#include "daemon/os/containment.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/os/startup.h"
#include "daemon/pools/batches.h"
#include "daemon/pools/pool_control.h"
#include "daemon/schedule/cron/reboot.h"
#include "daemon/schedule/sources.h"
#include "daemon/schedule/ticker.h"
#include "daemon/server/dispatch.h"
#include "daemon/server/http.h"
#include "daemon/server/listener.h"
#include "daemon/server/service_manager.h"
#include "daemon/store/repair.h"
#include "daemon/wiring.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/tcp_address.h"
#include "proto/version.h"

#include <getopt.h>
#include <signal.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: jobd [--config FILE] [--socket PATH] [--state-dir DIR] [--http ADDRESS:PORT] [--cgroup PATH] [--check]\n"
    "       jobd [--state-dir DIR] (--stop-jobs | --restore FILE | --accept-loss)\n"
    "\n"
    "Runs jobs in pools, for jobctl and other clients. It stays in the foreground.\n"
    "\n"
    "  --config FILE    the config file; none is needed\n"
    "  --socket PATH    where to listen\n"
    "  --state-dir DIR  where jobs, results and output are kept\n"
    "  --http ADDRESS:PORT\n"
    "                   serve /stats, /metrics and /healthz there\n"
    "  --cgroup PATH    a delegated cgroup, below which jobs are held to their limits\n"
    "  --check          check the config file and exit\n"
    "  --stop-jobs      stop the jobs that the last daemon left running, and exit\n"
    "  --restore FILE   put a copy made by `jobctl backup` in place of the state, and exit\n"
    "  --accept-loss    go on with a database that has lost acknowledged changes, and exit\n"
    "  --version        print the version and exit\n";

typedef struct {
    const char *config;
    const char *socket;
    const char *state;
    const char *backup;
    const char *cgroup;
    int task; /* the letter of an option that takes the place of serving, or 0 */
} options;

static options parse_options(int argc, char **argv) {
    static const struct option known[] = {{"config", required_argument, NULL, 'c'},
                                          {"socket", required_argument, NULL, 's'},
                                          {"state-dir", required_argument, NULL, 'd'},
                                          {"http", required_argument, NULL, 't'},
                                          {"cgroup", required_argument, NULL, 'g'},
                                          {"check", no_argument, NULL, 'k'},
                                          {"stop-jobs", no_argument, NULL, 'j'},
                                          {"restore", required_argument, NULL, 'r'},
                                          {"accept-loss", no_argument, NULL, 'a'},
                                          {"version", no_argument, NULL, 'v'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    options chosen = {0};
    int option;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1 && option != '?') {
        if (option == 'h' || option == 'v') {
            fputs(option == 'h' ? USAGE : "jobd " JOBD_VERSION "\n", stdout);
            exit(0);
        }
        if (strchr("kjra", option) && chosen.task)
            break;
        if (strchr("kjra", option))
            chosen.task = option;
        if (option == 't')
            site.http_address = optarg;
        else if (option == 'g')
            chosen.cgroup = optarg;
        else if (strchr("csdr", option))
            *(option == 'c'   ? &chosen.config
              : option == 's' ? &chosen.socket
              : option == 'd' ? &chosen.state
                              : &chosen.backup) = optarg;
    }
    if (option != -1 || optind < argc) {
        fputs(USAGE, stderr);
        exit(2);
    }
    return chosen;
}

static void load_config(const options *chosen) {
    problem why;
    site.config_required = chosen->config != NULL;
    site.config_path = chosen->config ? paths_absolute(chosen->config) : paths_default_config();
    bool is_for_system = !geteuid() && (!chosen->state || strcmp(chosen->state, SYSTEM_STATE) == 0);
    site.defaults_folder = is_for_system ? SYSTEM_DEFAULTS : NULL;
    const char *path = chosen->config ? chosen->config : site.config_path;
    config *loaded = config_load(path, site.config_required, site.defaults_folder, &why);
    if (!loaded || (chosen->task && !config_check_on_machine(loaded, &why)))
        log_fatal("%s", why.message);
    if (site.http_address && !tcp_address_parse(site.http_address, &(tcp_address){0}, &why))
        log_fatal("--http: %s", why.message);
    active_config_swap(loaded);
}

static void open_http(void) {
    http_change change;
    problem why;
    if (!http_prepare(active_config(), &change, &why))
        log_fatal("%s", why.message);
    http_init();
    http_apply(&change);
}

static void drop_when_answered(call *reload) {
    if (reload->stage == CALL_ANSWERED)
        call_free(reload);
}

static void on_signal(evutil_socket_t number, short what, void *unused) {
    (void)what, (void)unused;
    static const char request[] = "{\"op\":\"reload\"}";
    static client myself = {.name = "the sender of a HUP",
                            .is_owner = true,
                            .is_allowed = true,
                            .held_calls = TAILQ_HEAD_INITIALIZER(myself.held_calls)};
    myself.uid = account_of_owner()->id;
    if (number == SIGHUP)
        dispatch_line(&myself, request, sizeof request - 1, true, drop_when_answered);
    else
        loop_stop();
}

static void handle_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    static struct event *events[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        events[i] = evsignal_new(loop_base(), numbers[i], on_signal, NULL);
        evsignal_add(events[i], NULL);
    }
}

/* None of these reads the config, so that a fault there cannot stand in their way. */
static void work_on_state(const options *chosen) {
    char *backup = chosen->backup ? paths_absolute(chosen->backup) : NULL;
    if (chosen->backup && !backup)
        log_fatal("the current directory is gone; give an absolute path");
    startup_prepare_process();
    startup_enter_state(chosen->state);
    if (backup)
        repair_restore(backup, stop_jobs_and_wait);
    else if (chosen->task == 'a')
        repair_accept_loss(recovery_doubt_jobs);
    else
        stop_jobs_and_wait();
    free(backup);
}

static void report_valid_config(void) {
    bool exists = site.config_path && access(site.config_path, F_OK) == 0;
    char *folder = memory_format("%s.d", site.config_path ? site.config_path : "");
    bool has_folder = site.config_path && access(folder, F_OK) == 0;
    printf(exists       ? "%s is valid"
           : has_folder ? "there is no %s"
                        : "there is no %s, so the defaults apply",
           site.config_path ? site.config_path : "config file");
    printf(has_folder ? "; the files in %s are valid\n" : "\n", folder);
    free(folder);
}

int main(int argc, char **argv) {
    options chosen = parse_options(argc, argv);
    if (chosen.task && chosen.task != 'k') {
        work_on_state(&chosen);
        return 0;
    }
    load_config(&chosen);
    if (chosen.task) {
        report_valid_config();
        return 0;
    }
    startup_prepare_process();
    time_zone_init();
    account_of_owner();
    startup_settle_in(chosen.state, chosen.socket);
    containment_init(chosen.cgroup);
    if (chosen.cgroup && containment_why_not())
        log_message(LOG_NOTICE, "needs are only counted: %s", containment_why_not());
    loop_init();
    handle_signals();
    store_open();
    open_http();
    listener_open();

    children_init();
    blocking_init();
    wiring_connect_layers();
    pool_control_load();
    batches_load();
    batch_notices_init();
    bulk_init(steering_apply);
    delays_init();
    retention_init();
    recovery_run();
    sources_init();
    ticker_init(reboot_claim);
    service_manager_init();
    store_start();
    listener_start();
    log_message(LOG_NOTICE, "version " JOBD_VERSION " is listening on %s", site.socket_path);
    service_manager_report_ready();
    loop_run();

    service_manager_report_stopping();
    listener_close();
    drain_leave();
    loop_run_once();   /* the last replies */
    if (getpid() == 1) /* everything else ends with it */
        stop_jobs_and_wait();
    log_message(LOG_NOTICE, "stopped");
    return 0;
}
