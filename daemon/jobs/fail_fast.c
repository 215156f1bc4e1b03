#include "daemon/jobs/fail_fast.h"

#include "daemon/jobs/bulk.h"
#include "daemon/store/batch_rows.h"
#include "daemon/store/store.h"

/* The batch that was cancelled last, until any job is added or retried, so that further failures cost no search. */
static buffer swept_name;
static int64_t swept_uid = UNSET;

static void cancel_the_rest(batch_id batch) {
    if (swept_uid == batch.uid && strcmp(swept_name.data, batch.name) == 0)
        return;
    buffer_free(&swept_name);
    buffer_add_text(&swept_name, batch.name);
    swept_uid = UNSET;
    store_assign(&swept_uid, batch.uid);
    id_set rest = {0};
    store_batch_select_rest(batch, &rest);
    bulk_cancel(&rest, NULL);
    id_set_free(&rest);
}

void fail_fast_observe(const job_change *change) {
    const job_row *job = change->after;
    if (job_change_is_new(change) || job_change_reopens(change))
        swept_uid = UNSET;
    if (!job_state_in(job->state, FAILURE_STATES) || !job_change_ends(change) || !job->has_demand)
        return;
    buffer name = {0};
    buffer batch = {0};
    store_job_load_labels(job->id, &name, &batch);
    if (batch.data && store_batch_load((batch_id){batch.data, job->uid}).fail_fast == true)
        cancel_the_rest((batch_id){batch.data, job->uid});
    buffer_free(&name);
    buffer_free(&batch);
}
