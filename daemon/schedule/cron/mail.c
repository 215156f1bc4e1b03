#include "daemon/schedule/cron/mail.h"

#include "conf/cron_mail.h"
#include "daemon/attempts/hook_queue.h"
#include "daemon/attempts/short_output.h"
#include "daemon/os/active_config.h"
#include "daemon/os/log.h"
#include "daemon/store/schedule_rows.h"
#include "daemon/store/store.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { LONGEST_SUBJECT = 200, LONGEST_MAILED_OUTPUT = 8 * MIB };

typedef struct {
    output_query body; /* read only when the mail's turn has come */
    uid_t sender;
} mail;

static void add_addresses(buffer *words, const char *list) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        buffer_add(words, list, length);
        buffer_add_word(words, "");
    }
}

static bool describe_command(const char *from, const char *to, buffer *words) {
    const char *sendmail = json_string_value(json_object_get(active_config()->sources, "sendmail"));
    buffer_add_word(words, sendmail ? sendmail : "/usr/sbin/sendmail");
    buffer_add(words, "-FCronDaemon\0-i\0-B8BITMIME\0-oem", sizeof "-FCronDaemon\0-i\0-B8BITMIME\0-oem");
    if (from) {
        buffer_add_word(words, "-f");
        buffer_add_word(words, from);
    }
    add_addresses(words, to);
    return !cron_mail_find_fault("MAILTO", to) && !(from && cron_mail_find_fault("MAILFROM", from));
}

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
    if (job->last.length[0] > LONGEST_MAILED_OUTPUT)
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

static bool read_body(output_query *body, buffer *out) {
    for (output_piece piece = {0}; !piece.at_end && body->offset < LONGEST_MAILED_OUTPUT; body->offset = piece.next) {
        bool was_read = output_read(body, &piece);
        buffer_add(out, piece.data.data, piece.data.size);
        buffer_free(&piece.data);
        if (!was_read)
            return false;
    }
    return true;
}

static void send_mail(hook *sendmail, void *subject) {
    mail *self = subject;
    bool is_from_owner = self->sender == account_of_owner()->uid;
    account sender = {0};
    if (read_body(&self->body, &hook_spec(sendmail)->input) &&
        (is_from_owner || account_find(self->sender, &sender) == ACCOUNT_FOUND))
        hook_run_and_log(sendmail, is_from_owner ? account_of_owner() : &sender);
    else
        log_message(LOG_WARNING, "the output of job %" PRId64 " could not be mailed", self->body.job);
    account_free(&sender);
}

static void queue_mail(const job_row *job, const job_spec *spec, const char *schedule) {
    const char *to = environment_get(&spec->env, "MAILTO");
    const char *from = environment_get(&spec->env, "MAILFROM");
    to = to ? to : spec->user.data;
    from = from && *from ? from : NULL;
    if (!*to)
        return;
    hook *sendmail = hook_create_empty("sendmail", job->pool);
    hook_set_cause(sendmail, job->uid);
    job_spec *command = hook_spec(sendmail);
    if (!describe_command(from, to, &command->argv)) {
        store_log_for(job->uid, LOG_WARNING,
                      "the output of job %" PRId64 " is not mailed: MAILTO or MAILFROM is not a plain address",
                      job->id);
        hook_free(sendmail);
        return;
    }
    add_headers(&command->input, job, spec, from, to, schedule);
    command->leftovers = LEFTOVERS_KEEP; /* it may deliver in the background */
    mail *self = memory_zeroed(sizeof *self);
    *self = (mail){{job->id, job->attempt, 0, job->output_limit, .length = job->last.length[0]}, (uid_t)job->uid};
    short_output_load(&self->body, NULL);
    hook_queue_add_request((hook_request){sendmail, BLOCKING_MAIL, false, send_mail, free, self, 0});
}

void mail_observe(const job_change *change) {
    const job_row *job = change->after;
    firing_row firing;
    if (job->origin != ORIGIN_CRONTAB || !job_change_ends(change) || !job->last.length[0] ||
        !store_firing_load(job->id, &firing) || (job->state == JOB_SUCCEEDED && mails_only_failures(firing.schedule)))
        return;
    job_spec spec;
    store_job_load_spec(job, true, &spec, NULL);
    queue_mail(job, &spec, firing.name);
    fields_free(JOB_FIELDS, &spec);
}
