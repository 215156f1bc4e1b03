#include "daemon/schedule/cron/mail.h"

#include "conf/cron_mail.h"
#include "daemon/attempts/output.h"
#include "daemon/jobs/notice_delivery.h"
#include "daemon/jobs/notices.h"
#include "daemon/os/log.h"
#include "daemon/schedule/cron/own_table.h"
#include "daemon/store/schedule_rows.h"
#include "daemon/store/store.h"
#include "proto/base/environment.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { LONGEST_SUBJECT = 200 };

static const char *header_setting(const job_spec *spec, const char *name, const char *usual) {
    const char *value = environment_get(&spec->env, name);
    return value && *value && !cron_mail_find_fault(name, value) ? value : usual;
}

static void add_subject(buffer *out, const job_spec *spec) {
    const char *command = spec->command.data;
    BUFFER_EACH_WORD (word, &spec->argv)
        command = word;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    buffer subject = {0};
    buffer_format(&subject, "Cron <%s@%s> %s", spec->user.data, host, command);
    buffer_add_text(out, "Subject: ");
    text_escape(out, subject.data, MIN(subject.size, LONGEST_SUBJECT));
    buffer_free(&subject);
}

static void add_headers(buffer *out, const job_row *job, const job_spec *spec, const char *from, const char *to,
                        const char *schedule) {
    buffer_format(out, "From: %s (Cron Daemon)\nTo: %s\n", from ? from : "root", to);
    add_subject(out, spec);
    buffer_format(out,
                  "\nMIME-Version: 1.0\nContent-Type: %s\nContent-Transfer-Encoding: %s\n"
                  "Auto-Submitted: auto-generated\nX-Jobd-Schedule: %s\nX-Jobd-Job-Id: %" PRId64 "\nX-Jobd-State: %s\n",
                  header_setting(spec, "CONTENT_TYPE", "text/plain; charset=UTF-8"),
                  header_setting(spec, "CONTENT_TRANSFER_ENCODING", "8bit"), schedule, job->id,
                  JOB_STATE_NAMES[job->state]);
    if (job->last.exit_code != UNSET)
        buffer_format(out, "X-Jobd-Exit-Code: %" PRId64 "\n", job->last.exit_code);
    if (job->last.length[0] + job->last.length[1] > MIN(LONGEST_MAILED_OUTPUT, job->output_limit))
        buffer_add_text(out, "X-Jobd-Output-Truncated: yes\n");
    buffer_add_text(out, "\n");
}

static bool mails_only_failures(int64_t schedule) {
    schedule_row row;
    store_schedule_load(schedule, &row);
    bool only_failures = json_is_true(json_object_get(row.definition, "mailsOnlyFailures"));
    store_schedule_free(&row);
    return only_failures;
}

static void queue_mail(const job_row *job, const job_spec *spec, const firing_row *firing) {
    const char *to = environment_get(&spec->env, "MAILTO");
    const char *from = environment_get(&spec->env, "MAILFROM");
    to = to ? to : own_table_has_job(job, spec) ? own_table_variable("MAILTO") : spec->user.data;
    from = from && *from ? from : NULL;
    if (!to || !*to)
        return;
    if (cron_mail_find_fault("MAILTO", to) || (from && cron_mail_find_fault("MAILFROM", from))) {
        store_log_for(job->uid, LOG_WARNING,
                      "the output of job %" PRId64 " is not mailed: MAILTO or MAILFROM is not a plain address",
                      job->id);
        return;
    }
    job_spec mail;
    fields_init(JOB_FIELDS, &mail);
    buffer_add_text(&mail.user, spec->user.data);
    notice_delivery_describe_sendmail(&mail, "CronDaemon", from, to);
    add_headers(&mail.input, job, spec, from, to, firing->name);
    /* Many machines have none, and each line's every run would be tried for a day. */
    mail.retries = access(mail.argv.data, F_OK) == 0 ? UNSET : 0;
    notices_add_mail(job, firing->schedule, to, &mail);
    fields_free(JOB_FIELDS, &mail);
}

void mail_observe(const job_change *change) {
    const job_row *job = change->after;
    firing_row firing;
    if (job->origin != ORIGIN_CRONTAB || !job_change_ends(change) || !(job->last.length[0] + job->last.length[1]) ||
        !store_firing_load(job->id, &firing) || (job->state == JOB_SUCCEEDED && mails_only_failures(firing.schedule)))
        return;
    job_spec spec;
    store_job_load_spec(job, true, &spec, NULL);
    queue_mail(job, &spec, &firing);
    fields_free(JOB_FIELDS, &spec);
}
