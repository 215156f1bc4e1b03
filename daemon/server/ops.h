/* The protocol's ops: their table. The handlers are in the ops_*.c files. */
#pragma once

#include "daemon/server/call.h"

/* Event loop: finds the op, checks the client's right to it, and reads its fields. It empties `request`. */
bool ops_parse(call *self, json_t *request, bool is_first_in_line);

bool op_submit_parse(call *self, const json_t *job);
bool op_batch_parse(call *self, const json_t *job);
call_status op_submit(call *self);
void op_submit_leave(call *self);
void op_submit_release(call *self);

/* Reads `pool`, `state`, `name` and `batch`, for the jobs of this user or of all (UNSET). */
bool op_read_filter(call *self, int64_t uid, job_filter *filter);

call_status op_get(call *self);
call_status op_list(call *self);
call_status op_select(call *self);
call_status op_tally(call *self);
call_status op_batch_list(call *self);
call_status op_wait(call *self);
void op_wait_leave(call *self);
call_status op_cancel(call *self);
call_status op_retry(call *self);
call_status op_signal(call *self);
call_status op_clean(call *self);
void op_clean_leave(call *self);
void op_free_state(call *self);

call_status op_logs(call *self);
void op_logs_leave(call *self);

call_status op_stats(call *self);
call_status op_metrics(call *self);
call_status op_pool_set(call *self);
call_status op_pool_reset(call *self);
call_status op_pool_pause(call *self);
call_status op_pool_resume(call *self);
call_status op_pool_prestart(call *self);
call_status op_pool_shutdown(call *self);
call_status op_pool_start(call *self);
call_status op_pool_delete(call *self);

bool op_schedule_add_parse(call *self, const json_t *job);
call_status op_schedule_add(call *self);
call_status op_schedule_list(call *self);
call_status op_schedule_show(call *self);
call_status op_schedule_pause(call *self);
call_status op_schedule_resume(call *self);
call_status op_schedule_run(call *self);
call_status op_schedule_remove(call *self);

bool op_crontab_parse(call *self, const json_t *job);
call_status op_crontab(call *self);
void op_crontab_release(call *self);

call_status op_events(call *self);
call_status op_health(call *self);
call_status op_daemon_show(call *self);
bool op_reload_parse(call *self, const json_t *job);
call_status op_reload(call *self);
void op_reload_release(call *self);
bool op_backup_parse(call *self, const json_t *job);
call_status op_backup(call *self);
call_status op_shutdown(call *self);
