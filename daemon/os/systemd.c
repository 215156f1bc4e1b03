#include "daemon/os/systemd.h"

#include "daemon/os/log.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef JOBD_WITHOUT_SYSTEMD

int systemd_take_socket(void) {
    const char *receiver = getenv("LISTEN_PID");
    if (receiver && strtol(receiver, NULL, 10) == getpid())
        log_fatal("this jobd is built without libsystemd, and cannot take a socket from systemd; run it as a service "
                  "of Type=simple, without a socket unit");
    return -1;
}

int64_t systemd_watchdog_period_us(void) {
    return 0;
}

void systemd_notify(const char *state) {
    (void)state;
}

#else

#include <systemd/sd-daemon.h>

int systemd_take_socket(void) {
    int passed = sd_listen_fds(true);
    if (passed > 1 || (passed == 1 && sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true, NULL, 0) <= 0))
        log_fatal("the socket unit must pass exactly one Unix socket: one ListenStream=PATH, and Accept=no");
    return passed == 1 ? SD_LISTEN_FDS_START : -1;
}

int64_t systemd_watchdog_period_us(void) {
    uint64_t period;
    return sd_watchdog_enabled(false, &period) > 0 ? (int64_t)period : 0;
}

void systemd_notify(const char *state) {
    sd_notify(false, state);
}

#endif
