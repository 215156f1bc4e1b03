/* jobctl's verbs: one table for dispatch and help. Each handler returns the exit status. */
#pragma once

#include "client/options.h"
#include "conf/crontab.h"

extern const verb VERBS[];

/* Takes one or two words from `*arguments`. NULL for a group's name alone. */
const verb *verbs_find(invocation *command, char ***arguments);

int verb_submit(const invocation *command);
int verb_run(const invocation *command);
int verb_batch(const invocation *command);
int verb_wait(const invocation *command);
int verb_logs(const invocation *command);
int verb_follow(const invocation *command);
int verb_list(const invocation *command);
int verb_queue(const invocation *command);
int verb_resources(const invocation *command);
int verb_show(const invocation *command);
int verb_cancel(const invocation *command);
int verb_retry(const invocation *command);
int verb_set(const invocation *command);
int verb_edit(const invocation *command);
int verb_pause(const invocation *command);
int verb_resume(const invocation *command);
int verb_first(const invocation *command);
int verb_batches(const invocation *command);
int verb_signal(const invocation *command);
int verb_clean(const invocation *command);
int verb_stats(const invocation *command);
int verb_top(const invocation *command);
int verb_web(const invocation *command);
int verb_events(const invocation *command);
int verb_pool_list(const invocation *command);
int verb_pool_show(const invocation *command);
int verb_pool_set(const invocation *command);
int verb_pool_control(const invocation *command);
int verb_schedule_add(const invocation *command);
int verb_schedule_list(const invocation *command);
int verb_schedule_show(const invocation *command);
int verb_schedule_logs(const invocation *command);
int verb_schedule_run(const invocation *command);
int verb_notify(const invocation *command);
int verb_node_list(const invocation *command);
int verb_node_control(const invocation *command);
int verb_schedule_control(const invocation *command);
int verb_crontab(const invocation *command);
int verb_cron_next(const invocation *command);
int verb_cron_check(const invocation *command);
int verb_reload(const invocation *command);
int verb_health(const invocation *command);
int verb_shutdown(const invocation *command);
int verb_backup(const invocation *command);

/* For `schedule logs`: one job's output, by the options of `logs`. */
void logs_write_job(const invocation *command, int64_t id, bool follows);

/* For `cron check` and `crontab`. Both tell the user what is wrong; the second is true if there are errors. */
bool cron_read_table(const char *path, buffer *text);
bool cron_report_faults(const crontab *parsed);
