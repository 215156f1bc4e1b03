#include "daemon/os/containment.h"

#include "daemon/os/cgroups.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/problem.h"
#include "proto/base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ADVICE "; run jobd by its systemd units, or name a delegated cgroup with --cgroup"

static const char *const CONTROLLERS[] = {"memory", "cpu", "pids"};
static bool is_enabled[COUNT_OF(CONTROLLERS)];
static char *base;
static problem why_not;

/* Without systemd nobody else manages the cgroup, so being alone in it is enough. */
static bool is_delegated(const char *folder) {
    buffer members = {0};
    char *only_member = memory_format("%d\n", getpid());
    bool is_alone = cgroup_read(folder, "cgroup.procs", &members) && strcmp(members.data, only_member) == 0;
    free(only_member);
    buffer_free(&members);
    return is_alone && (!paths_show_systemd() || getxattr(folder, "user.delegate", NULL, 0) > 0 ||
                        getxattr(folder, "trusted.delegate", NULL, 0) > 0);
}

static bool offers(const char *folder, const char *controller) {
    buffer list = {0};
    bool is_listed = false;
    cgroup_read(folder, "cgroup.controllers", &list);
    for (char *rest = list.data, *name; (name = strsep(&rest, " \n"));)
        is_listed = is_listed || strcmp(name, controller) == 0;
    buffer_free(&list);
    return is_listed;
}

static bool move_members_down(const char *folder) {
    char *leaf = memory_format("%s/holder", folder);
    buffer members = {0};
    bool are_moved = (mkdir(leaf, 0755) == 0 || errno == EEXIST) && cgroup_read(folder, "cgroup.procs", &members);
    for (char *rest = members.data, *pid; are_moved && (pid = strsep(&rest, "\n")) && *pid;)
        are_moved = cgroup_write(leaf, "cgroup.procs", pid) || errno == ESRCH;
    buffer_free(&members);
    free(leaf);
    return are_moved;
}

static bool take_over(const char *folder) {
    if (!offers(folder, "memory"))
        return FAIL_BAD(&why_not, "the cgroup %s has no memory controller" ADVICE, folder);
    if (cgroup_read_number(folder, "cgroup.freeze", "") == UNSET)
        return FAIL_BAD(&why_not, "the machine's root cgroup cannot be delegated" ADVICE);
    if (!move_members_down(folder))
        return FAIL_BAD(&why_not, "cannot change the cgroup %s: %m" ADVICE, folder);
    for (size_t i = 0; i < COUNT_OF(CONTROLLERS); i++) {
        char *request = memory_format("+%s", CONTROLLERS[i]);
        is_enabled[i] = cgroup_write(folder, "cgroup.subtree_control", request);
        free(request);
        if (!is_enabled[0])
            return FAIL_BAD(&why_not, "cannot use the memory controller of the cgroup %s: %m" ADVICE, folder);
    }
    return true;
}

static char *find_base(const char *own, const char *given) {
    if (!own || access(CGROUP_ROOT "/cgroup.controllers", F_OK) < 0) {
        problem_set(
            &why_not, PROBLEM_BAD_REQUEST,
            "this machine does not use cgroup v2; boot it with systemd.unified_cgroup_hierarchy=1, and run jobd "
            "by its systemd units");
        return NULL;
    }
    if (!given && !is_delegated(own)) {
        problem_set(&why_not, PROBLEM_BAD_REQUEST, "no cgroup is delegated to the daemon" ADVICE);
        return NULL;
    }
    char *path = memory_format("%s/%s", given && *given == '/' ? CGROUP_ROOT : own, given ? given : ".");
    char *found = realpath(path, NULL);
    if (!found)
        problem_set(&why_not, PROBLEM_BAD_REQUEST, "cannot find the cgroup %s: %m" ADVICE, path);
    free(path);
    return found;
}

void containment_init(const char *given) {
    char *own = cgroup_own_folder();
    char *found = find_base(own, given);
    if (found && take_over(found))
        base = found;
    else
        free(found);
    free(own);
}

const char *containment_why_not(void) {
    return base ? NULL : why_not.message;
}

bool containment_has(const char *controller) {
    for (size_t i = 0; i < COUNT_OF(CONTROLLERS); i++)
        if (strcmp(CONTROLLERS[i], controller) == 0)
            return is_enabled[i];
    return false;
}

char *containment_folder_of(int64_t job, int64_t attempt) {
    return base ? memory_format("%s/job-%" PRId64 ".%" PRId64, base, job, attempt) : NULL;
}
