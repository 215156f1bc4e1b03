#include "daemon/jobs/fail_fast.h"

#include "daemon/jobs/bulk.h"
#include "daemon/pools/batches.h"
#include "daemon/store/job_rows.h"

/* The setting is used up by that, so that a `retry` runs them all. */
static void cancel_the_rest(batch_id batch) {
    batch_settings settings = store_batch_load(batch);
    if (settings.fail_fast != true)
        return;
    settings.fail_fast = UNSET;
    batches_configure(batch, settings);
    id_set rest = {0};
    store_batch_select_rest(batch, &rest);
    bulk_cancel(&rest, NULL);
    id_set_free(&rest);
}

void fail_fast_observe(const job_change *change) {
    const job_row *job = change->after;
    if (!job_state_in(job->state, FAILURE_STATES) || !job_change_ends(change) || !job->has_demand)
        return;
    buffer name = {0};
    buffer batch = {0};
    store_job_load_labels(job->id, &name, &batch);
    if (batch.data)
        cancel_the_rest((batch_id){batch.data, job->uid});
    buffer_free(&name);
    buffer_free(&batch);
}
