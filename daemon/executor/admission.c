#include "daemon/executor/admission.h"

admission admission_decide(const pool_load *load) {
    bool has_room = load->queued < load->queue_capacity;
    bool may_grow = load->workers < load->maximum_size;
    if (load->paused)
        return has_room ? ADMIT_QUEUE : ADMIT_FULL;
    if (load->workers < load->core_size)
        return ADMIT_NEW_WORKER;
    if (load->idle_workers)
        return ADMIT_IDLE_WORKER;
    if (has_room && !(load->eager && may_grow))
        return ADMIT_QUEUE;
    return may_grow ? ADMIT_NEW_WORKER : ADMIT_FULL;
}

admission admission_decide_held_back(const pool_load *load, bool can_wait) {
    return load->queued < load->queue_capacity ? ADMIT_QUEUE
           : can_wait || !load->queue_capacity ? ADMIT_IN_LINE
                                               : ADMIT_FULL;
}

bool admission_wants_worker(const pool_load *load) {
    int64_t tasks = load->queued + load->in_line;
    if (load->paused || !tasks || load->workers >= load->maximum_size)
        return false;
    /* A queue is over its capacity after that was lowered, or after a worker failed to start. */
    return load->workers < load->core_size || !load->workers || load->eager || tasks > load->queue_capacity;
}
