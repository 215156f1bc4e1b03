#include "daemon/jobs/notice_delivery.h"

#include "daemon/attempts/short_output.h"
#include "daemon/model/notice_message.h"
#include "daemon/os/active_config.h"
#include "daemon/os/site.h"
#include "daemon/pools/pools.h"
#include "daemon/store/db_info.h"
#include "daemon/store/job_changes.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/notice_rows.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"

#include <inttypes.h>

enum { KILL_GRACE_MS = 2000 };

void notice_delivery_copy_for_curl(buffer *environment, const buffer *from) {
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTPS_PROXY",    "all_proxy",     "ALL_PROXY",
                                        "no_proxy",   "NO_PROXY",    "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        environment_set_value(environment, names[i], from ? environment_get(from, names[i]) : getenv(names[i]));
}

void notice_delivery_describe_sendmail(job_spec *spec, const char *full_name, const char *sender,
                                       const char *addresses) {
    const char *sendmail = json_string_value(json_object_get(active_config()->sources, "sendmail"));
    buffer *words = &spec->argv;
    buffer_add_word(words, sendmail ? sendmail : "/usr/sbin/sendmail");
    buffer_add_text(words, "-F");
    buffer_add_word(words, full_name);
    buffer_add(words, "-i\0-B8BITMIME\0-oem", sizeof "-i\0-B8BITMIME\0-oem");
    if (sender) {
        buffer_add_word(words, "-f");
        buffer_add_word(words, sender);
    }
    for (size_t length; *addresses; addresses += length + (addresses[length] == ',')) {
        length = strcspn(addresses, ",");
        buffer_add(words, addresses, length);
        buffer_add_word(words, "");
    }
    spec->leftovers = LEFTOVERS_KEEP; /* it may deliver in the background */
}

/* With a part of the state's identity, so that a receiver which hears from several daemons can tell repeats. */
static json_t *take_message(const job_row *job, job_spec *spec) {
    buffer identity = {0};
    store_db_info_identity(&identity);
    json_t *message = json_pack("{so}", "id", json_sprintf("%.12s-%" PRId64, identity.data, job->id));
    json_object_update_new(message, json_loadb(spec->input.data, spec->input.size, 0, NULL));
    buffer_free(&identity);
    buffer_free(&spec->input);
    buffer_free(&spec->command);
    return message;
}

static void describe_program(attempt_order *order, const json_t *message, const char *target, bool is_of_notifier) {
    job_spec *spec = &order->spec;
    const char *rest;
    target_kind kind = notify_target_kind(target, &rest);
    if (kind == TARGET_MAIL) {
        notice_delivery_describe_sendmail(spec, "jobd", NULL, rest);
        notice_message_add_mail(&spec->input, message, rest);
        return;
    }
    if (is_of_notifier)
        notice_delivery_copy_for_curl(&spec->env, NULL);
    if (is_of_notifier || kind == TARGET_URL)
        environment_set_value(&spec->env, "PATH", getenv("PATH"));
    if (kind == TARGET_URL) {
        buffer_add(&spec->argv, "curl\0--config\0-", sizeof "curl\0--config\0-");
        notice_message_add_post(&spec->input, message, rest);
        return;
    }
    buffer_add_text(&spec->command, rest);
    frame_add_line(&spec->input, message);
    notice_message_set_variables(&spec->env, message);
    environment_set_value(&spec->env, "JOBD_HOOK", "notify");
    if (!spec->cluster_job.data || !environment_get(&spec->env, "JOBD_SOCKET"))
        environment_set_value(&spec->env, "JOBD_SOCKET", site.socket_path);
    order->has_own_identity = order->cwd_is_optional = true;
}

static void describe_delivery(const job_row *job, attempt_order *order, const char *target) {
    bool is_of_notifier = notify_target_kind(target, NULL) == TARGET_NOTIFIER;
    const json_t *named = json_object_get(json_object_get(active_config()->sources, "notifiers"), target);
    buffer looked_up = {0};
    if (is_of_notifier && !(named && text_from_json(named, &looked_up))) {
        order->fault = "its notifier is no longer in the config";
        return;
    }
    json_t *message = take_message(job, &order->spec);
    describe_program(order, message, is_of_notifier ? looked_up.data : target, is_of_notifier);
    json_decref(message);
    buffer_free(&looked_up);
}

static void attach_output(attempt_order *order, const notice_row *row) {
    job_row subject;
    attempt_result result;
    if (!store_job_load(row->subject, &subject) || !store_attempt_load(&subject, row->mailed_attempt, &result)) {
        order->fault = "the job whose output it is to mail is no longer kept";
        return;
    }
    order->mailed = memory_zeroed(STREAM_COUNT * sizeof *order->mailed);
    int64_t limit = store_attempt_output_limit(&subject, row->mailed_attempt);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        order->mailed[stream] =
            (output_query){subject.id, row->mailed_attempt, stream, limit, .length = result.length[stream]};
        short_output_load(&order->mailed[stream], NULL);
    }
}

void notice_delivery_adjust_order(const job_row *job, attempt_order *order) {
    notice_row row;
    if (!job_is_notice(job) || !store_notice_load(job->id, &row))
        return;
    /* An order is filled in again after a rollback. */
    buffer_free(&order->limits);
    free(order->mailed);
    order->mailed = NULL;
    order->fault = NULL;

    order->spec.timeout = active_config()->daemon.hook_timeout;
    order->spec.kill_grace = KILL_GRACE_MS;
    buffer_truncate(&order->spec.pool, 0);
    buffer_add_text(&order->spec.pool, row.pool);
    const pool *source = pools_find(row.pool);
    if (source) {
        order->settings = pool_settings_of(source)->worker;
        buffer_add(&order->limits, pool_settings_of(source)->needs.data, pool_settings_of(source)->needs.size);
    }
    if (row.mailed_attempt == UNSET)
        describe_delivery(job, order, row.target);
    else
        attach_output(order, &row);
}
