/* Makes notices. Each is a job in NOTICE_POOL, stored in the transaction of what it tells of; notice_delivery.h says
 * what it runs. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "daemon/store/notice_rows.h"

/* What all targets of one event get. */
typedef struct {
    notice_topic topic;
    const char *event;
    /* The targets, and the user, pool, directory, umask and variables of whoever asked for them. */
    const job_spec *asker;
    int64_t variables_from; /* a job whose variables are taken instead, or 0 */
    json_t *facts;          /* it is taken over */
} notice_draft;

/* Once the running operation has returned, so it may be called anywhere. */
void notices_add(notice_draft draft);

/* At once, and with one attempt, whose result is the asker's to deal with. `message` has the facts of a cluster's
 * notice, or is NULL for a trial. The notice gets the asker's `key` and `clusterJob`. Returns the id of the last
 * target's. */
int64_t notices_add_single(const job_spec *asker, int64_t uid, const json_t *message);

/* For a mail that is ready but for its body, which is the job's output. `mail` has `argv`, `input` and `user`. */
void notices_add_mail(const job_row *job, int64_t schedule, const char *addresses, const job_spec *mail);

/* Tells of an ended job if it asks for that, and returns whether it does. `schedule` may be UNSET. `more_facts` may be
 * NULL, and a plain success leaves them out. */
bool notices_tell_of_job(const job_row *job, notify_event happened, int64_t schedule, json_t *more_facts);

/* Whether it counts as a success, as one does that was not needed. */
bool notices_is_success(const job_row *job);

/* A new string. */
json_t *notices_last_lines(const job_row *job);

/* Adds `notices` to the object, if there are any: whether each has arrived. */
void notices_report(json_t *object, notice_topic topic);

/* Since the daemon's start. */
int64_t notices_count_given_up(void);
int64_t notices_last_given_up_at(void);

job_observer notices_observe;
