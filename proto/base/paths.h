/* Where jobd's files are by default. Main thread, since they read the environment; the caller frees. */
#pragma once

#include "proto/base/problem.h"

#include <sys/un.h>

#define CLUSTER_SOCKET_NAME "cluster.sock"
#define SYSTEM_SOCKET "/run/jobd/jobd.sock"
#define SYSTEM_STATE "/var/lib/jobd"
/* From the jobd-cron package. It is not under /etc, where it would stay in force after the package's removal. */
#define SYSTEM_DEFAULTS "/usr/share/jobd"

/* NULL for a user with neither HOME nor the XDG variable. */
char *paths_default_config(void);
char *paths_default_state(void);
char *paths_default_socket(const char *state_folder);

char *paths_cluster_socket(const char *daemon_socket);

/* A daemon with --crontab has its socket in a folder whose name starts so, in the first temporary folder that it can
 * write to. The function gives NULL past the last of those; its result is not freed. */
#define CRONTAB_FOLDER_PREFIX ".jobd-crontab." /* the dot keeps it from a job that empties /tmp */
const char *paths_temporary_folder(size_t index);

/* Whether the machine was booted with systemd. */
bool paths_show_systemd(void);

/* The path made absolute, without following links. NULL if the current directory is gone. */
char *paths_absolute(const char *path);

/* A file in the folder of the running program. */
char *paths_beside_program(const char *name);

/* A program that users do not start themselves: beside this one where it was built, in libexec once installed. */
char *paths_helper(const char *name);

/* Like mkdir -p. False with errno set. */
bool paths_make_folder(const char *path, mode_t mode);

/* Syncs a file or a folder. False with errno set. */
bool paths_sync(const char *path);

bool paths_socket_address(const char *path, struct sockaddr_un *address, problem *why);

/* A connected socket, or -1 with errno set. `flags` are for socket(2). */
int paths_connect(const char *path, int flags);
