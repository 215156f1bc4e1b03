/* jobd: the daemon. */
#include "conf/calendar/time_zone.h"
#include "conf/config_files.h"
#include "conf/features.h"
#include "daemon/attempts/stop_jobs.h"
#include "daemon/jobs/batch_notices.h"
#include "daemon/jobs/delays.h"
#include "daemon/jobs/drain.h"
#include "daemon/jobs/recovery.h"
#include "daemon/jobs/retention.h"
#include "daemon/jobs/steering.h"
#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/os/blocking.h"
#include "daemon/os/children.h"
#include "daemon/os/console.h"
#include "daemon/os/containment.h"
#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "daemon/os/site.h"
#include "daemon/os/startup.h"
#include "daemon/os/temporary_folder.h"
#include "daemon/pools/batches.h"
#include "daemon/pools/pool_control.h"
#include "daemon/schedule/cron/crontab_scan.h"
#include "daemon/schedule/cron/own_table.h"
#include "daemon/schedule/cron/reboot.h"
#include "daemon/schedule/sources.h"
#include "daemon/schedule/ticker.h"
#include "daemon/server/http.h"
#include "daemon/server/listener.h"
#include "daemon/server/service_manager.h"
#include "daemon/signals.h"
#include "daemon/store/repair.h"
#include "daemon/wiring.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/tcp_address.h"
#include "proto/version.h"

#include <unistd.h>

/* With --crontab only a config that is named, since the usual one's schedules are the usual daemon's to run. */
static void load_config(const daemon_options *chosen) {
    bool is_for_system = !geteuid() && !chosen->crontab && (!chosen->state || strcmp(chosen->state, SYSTEM_STATE) == 0);
    active_config_source = (config_source){.path = chosen->config    ? paths_absolute(chosen->config)
                                                   : chosen->crontab ? NULL
                                                                     : paths_default_config(),
                                           .is_required = chosen->config != NULL,
                                           .defaults_folder = is_for_system ? SYSTEM_DEFAULTS : NULL,
                                           .has_own_crontab = chosen->crontab != NULL,
                                           .is_state_temporary = chosen->crontab && !chosen->state};
    config_source as_typed = active_config_source;
    as_typed.path = chosen->config ? chosen->config : as_typed.path;
    problem why;
    config *loaded = config_load(&as_typed, &why);
    if (!loaded || (chosen->task && !config_check_on_machine(loaded, &why)))
        log_fatal("%s", why.message);
    site.http_address = chosen->http;
    if (site.http_address && !tcp_address_parse(site.http_address, &(tcp_address){0}, &why))
        log_fatal("--http: %s", why.message);
    active_config_swap(loaded);
}

static void load_own_table(const char *path) {
    site.crontab_path = paths_absolute(path);
    site.start_folder = paths_absolute(".");
    if (!site.crontab_path || !site.start_folder)
        log_fatal("the current directory is gone");
    if (!own_table_load())
        exit(1);
}

static void open_http(void) {
    http_change change;
    problem why;
    if (!http_prepare(active_config(), &change, &why))
        log_fatal("%s", why.message);
    http_init();
    http_apply(&change);
}

/* None of these reads the config, so that a fault there cannot stand in their way. */
static void work_on_state(const daemon_options *chosen) {
    char *backup = chosen->backup ? paths_absolute(chosen->backup) : NULL;
    if (chosen->backup && !backup)
        log_fatal("the current directory is gone; give an absolute path");
    startup_prepare_process();
    startup_enter_state(chosen->state);
    if (backup)
        repair_restore(backup, stop_jobs_and_wait);
    else if (chosen->task == TASK_ACCEPT_LOSS)
        repair_accept_loss(recovery_doubt_jobs);
    else
        stop_jobs_and_wait();
    free(backup);
}

static void report_valid_config(const char *path) {
    bool exists = path && access(path, F_OK) == 0;
    char *folder = memory_format("%s.d", path ? path : "");
    bool has_folder = path && access(folder, F_OK) == 0;
    printf(exists       ? "%s is valid"
           : has_folder ? "there is no %s"
                        : "there is no %s, so the defaults apply",
           path ? path : "config file");
    printf(has_folder ? "; the files in %s are valid\n" : "\n", folder);
    free(folder);
}

/* Returns the exit status. */
static int check_crontabs(void) {
    scan_init(crontab_scan);
    schedule_scan *scan = scan_sources(active_config()->sources);
    bool is_valid = scan && !scan->further_errors;
    scan_free(scan);
    if (is_valid && (active_config_source.path || !site.crontab_path))
        report_valid_config(active_config_source.path);
    if (is_valid && site.crontab_path)
        printf("%s is valid\n", site.crontab_path);
    return !is_valid;
}

static void settle_in(const daemon_options *chosen) {
    const char *folder = chosen->crontab && !(chosen->state && chosen->socket) ? temporary_folder_open() : NULL;
    if (chosen->crontab && !folder && !chosen->state)
        log_fatal("there is no folder for the state: none of $TMPDIR, /tmp, /var/tmp and /dev/shm can be written to; "
                  "mount a tmpfs on one, or give --state-dir");
    char *state = folder ? memory_format("%s/state", folder) : NULL;
    char *socket = chosen->crontab ? memory_format("%s/jobd.sock", folder ? folder : chosen->state) : NULL;
    startup_settle_in(chosen->state ? chosen->state : state, chosen->socket ? chosen->socket : socket);
    free(state);
    free(socket);
}

static void serve(const daemon_options *chosen) {
    startup_prepare_process();
    account_of_owner();
    settle_in(chosen);
    containment_init(chosen->cgroup);
    if (chosen->cgroup && containment_why_not())
        log_message(LOG_NOTICE, "needs are only counted: %s", containment_why_not());
    loop_init();
    signals_handle(chosen->on_term);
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
    if (site.crontab_path)
        own_table_watch();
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
    loop_run_once(); /* the last replies */
    if (signals_ask_to_stop_jobs())
        stop_jobs_and_wait();
    if (!signals_leave_jobs())
        temporary_folder_remove();
    log_message(LOG_NOTICE, "stopped");
}

int main(int argc, char **argv) {
    daemon_options chosen = daemon_options_parse(argc, argv);
    features_init();
    if (chosen.crontab || chosen.logs_json)
        console_open(chosen.logs_json);
    if (chosen.task > TASK_CHECK) {
        work_on_state(&chosen);
        return 0;
    }
    load_config(&chosen);
    if (chosen.crontab)
        own_table_keep_environment();
    time_zone_init();
    if (chosen.crontab)
        load_own_table(chosen.crontab);
    if (chosen.task == TASK_CHECK)
        return check_crontabs();
    serve(&chosen);
    return 0;
}
