#include "daemon/schedule/cron/reboot.h"

#include "daemon/os/active_config.h"
#include "daemon/store/store.h"
#include "proto/base/members.h"

#include <fcntl.h>
#include <unistd.h>

#define CRONS_MARKER "/run/crond.reboot"

static void create_marker(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    close(open(CRONS_MARKER, O_WRONLY | O_CREAT | O_CLOEXEC, 0));
}

bool reboot_claim(void) {
    if (geteuid() || !has_text(active_config()->sources, "crontabDir", "/etc/cron.d"))
        return true; /* it is not in cron's place */
    bool is_first = access(CRONS_MARKER, F_OK) < 0;
    store_after_commit(create_marker, NULL, 0);
    return is_first;
}
