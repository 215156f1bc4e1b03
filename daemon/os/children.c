#include "daemon/os/children.h"

#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "proto/base/id_tree.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Held from a spawn until its pid is listed, so that a new runner is never taken for a job's orphan. */
static pthread_rwlock_t spawning = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static void *runner_pids;

bool children_is_runner(pid_t pid) {
    pthread_mutex_lock(&list_lock);
    bool found = id_tree_find(&runner_pids, pid) != NULL;
    pthread_mutex_unlock(&list_lock);
    return found;
}

static void reap(evutil_socket_t number, short what, void *unused) {
    (void)number, (void)what, (void)unused;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        pthread_mutex_lock(&list_lock);
        int64_t *listed = id_tree_find(&runner_pids, pid);
        id_tree_remove(&runner_pids, pid);
        pthread_mutex_unlock(&list_lock);
        free(listed);
    }
}

void children_init(void) {
    static struct event *child_ended;
    if (!processes_can_be_listed())
        log_message(LOG_WARNING, "this kernel lacks CONFIG_PROC_CHILDREN, so a process that leaves its job's process "
                                 "group cannot be found, and is not stopped with the job");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    child_ended = evsignal_new(loop_base(), SIGCHLD, reap, NULL);
    evsignal_add(child_ended, NULL);
}

pid_t children_spawn(const char *program, char *const *arguments, const posix_spawn_file_actions_t *files,
                     const posix_spawnattr_t *attributes) {
    pid_t pid;
    pthread_rwlock_rdlock(&spawning);
    int failure = posix_spawn(&pid, program, files, attributes, arguments, environ);
    if (!failure && !children_is_runner(pid)) {
        int64_t *listed = memory_zeroed(sizeof *listed);
        *listed = pid;
        pthread_mutex_lock(&list_lock);
        id_tree_add(&runner_pids, listed);
        pthread_mutex_unlock(&list_lock);
    }
    pthread_rwlock_unlock(&spawning);
    errno = failure;
    return failure ? -1 : pid;
}

void children_add_orphans(process_set *found, int64_t born_after_us) {
    process_set children = {0};
    pthread_rwlock_wrlock(&spawning);
    processes_add_children(&children);
    for (const process *each = children.items; each < children.items + children.count; each++)
        if (!children_is_runner(each->pid) && (each->is_hidden || each->born_us >= born_after_us))
            processes_add(found, each->pid);
    pthread_rwlock_unlock(&spawning);
    found->is_incomplete = found->is_incomplete || children.is_incomplete;
    processes_free(&children);
}
