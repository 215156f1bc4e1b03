#include "daemon/cluster/agent.h"

#include "daemon/os/log.h"
#include "proto/job_spec.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/param.h>

agent_settings agent;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static socket_rules rules;

static int64_t number_or(const json_t *object, const char *key, int64_t fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

void agent_learn_rules(const json_t *daemon) {
    pthread_mutex_lock(&lock);
    rules = (socket_rules){number_or(daemon, "socketGid", UNSET), number_or(daemon, "maxConnections", UNBOUNDED),
                           number_or(daemon, "maxConnectionsPerUser", UNBOUNDED),
                           number_or(daemon, "maxJobsPerUser", UNBOUNDED)};
    pthread_mutex_unlock(&lock);
}

bool agent_rules(socket_rules *out) {
    pthread_mutex_lock(&lock);
    *out = rules;
    pthread_mutex_unlock(&lock);
    return out->max_connections > 0;
}

json_t *agent_job_defaults(void) {
    job_spec spec = *job_spec_defaults();
    spec.output_limit = MIN(USUAL_OUTPUT_LIMIT, agent.output_limit);
    return fields_to_json(JOB_FIELDS, &spec);
}

bool agent_start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool has_started = pthread_create(&thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

int wakeup_create(void) {
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void wakeup_send(int wakeup_fd) {
    eventfd_write(wakeup_fd, 1);
}

void wakeup_clear(int wakeup_fd) {
    eventfd_read(wakeup_fd, &(eventfd_t){0});
}

void recurring_error_note(recurring_error *self, const problem *why) {
    pthread_mutex_lock(&lock);
    if (why && strcmp(why->message, self->last.message) != 0)
        log_message(LOG_WARNING, "%s: %s; trying again", self->subject, why->message);
    else if (!why && *self->last.message)
        log_message(LOG_NOTICE, "%s: back to normal", self->subject);
    self->last = why ? *why : (problem){0};
    pthread_mutex_unlock(&lock);
}
