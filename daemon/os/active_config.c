#include "daemon/os/active_config.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static config *current;
config_source active_config_source;

config *active_config_swap(config *replacement) {
    pthread_mutex_lock(&lock);
    config *old = current;
    current = replacement;
    pthread_mutex_unlock(&lock);
    return old;
}

const config *active_config(void) {
    return current;
}

daemon_settings active_config_settings(void) {
    pthread_mutex_lock(&lock);
    daemon_settings settings = current->daemon;
    pthread_mutex_unlock(&lock);
    settings.socket_group = settings.pam_service = settings.http = (buffer){0};
    settings.notify = (notify_settings){0};
    return settings;
}

int64_t active_config_socket_gid(void) {
    pthread_mutex_lock(&lock);
    int64_t gid = current->socket_gid;
    pthread_mutex_unlock(&lock);
    return gid;
}

json_t *active_config_sources(void) {
    pthread_mutex_lock(&lock);
    json_t *sources = json_deep_copy(current->sources);
    pthread_mutex_unlock(&lock);
    return sources;
}

json_t *active_config_notifier_names(void) {
    json_t *names = json_array();
    const char *name;
    const json_t *target;
    pthread_mutex_lock(&lock);
    json_object_foreach (json_object_get(current->sources, "notifiers"), name, target)
        json_array_append_new(names, json_string(name));
    pthread_mutex_unlock(&lock);
    return names;
}
