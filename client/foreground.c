#include "client/foreground.h"

#include "client/job_status.h"
#include "client/output_stream.h"
#include "proto/base/units.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t interruptions;

static void count_interruption(int number) {
    (void)number;
    interruptions++;
}

void foreground_catch_interruptions(void) {
    static sigset_t usual;
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGTERM);
    sigprocmask(SIG_BLOCK, &caught, &usual);
    link_allow_signals(&usual);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = count_interruption}, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = count_interruption}, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static void cancel_job(int64_t id) {
    daemon_link jobd = {0};
    json_decref(link_try(&jobd, json_pack("{sssI}", "op", "cancel", "id", (json_int_t)id)));
    link_close(&jobd);
}

/* Streams the output until its end. It returns the reply to the wait that `waiter` has out, and cancels the job when
 * it is interrupted or its output is no longer read. */
static json_t *follow(output_stream first, daemon_link *waiter) {
    output_stream streams[] = {first, first};
    daemon_link readers[2] = {0};
    daemon_link *links[] = {&readers[0], &readers[1], waiter};
    for (int stream = 0; stream < 2; stream++) {
        streams[stream].stream = stream;
        output_stream_ask(&streams[stream], &readers[stream]);
    }
    json_t *ended = NULL;
    for (bool has_cancelled = false; readers[0].unanswered.size || readers[1].unanswered.size || !ended;) {
        bool is_broken = streams[0].is_broken || streams[1].is_broken;
        if (!has_cancelled && (interruptions || is_broken || *reply_error_code(ended))) {
            cancel_job(first.job);
            has_cancelled = true;
        }
        if (is_broken || interruptions > 1)
            _exit(128 + (is_broken ? SIGPIPE : SIGINT));
        json_t *reply;
        daemon_link *source = link_await(links, 3, -1, false, &reply);
        if (source && source == waiter)
            ended = reply;
        else if (source)
            output_stream_take(&streams[source - readers], source, reply);
    }
    link_close(&readers[0]);
    link_close(&readers[1]);
    return ended;
}

int foreground_run(daemon_link *jobd, int64_t id) {
    json_t *request = json_pack("{sssIsb}", "op", "wait", "id", (json_int_t)id, "hold", true);
    link_add_caller(request);
    link_send(jobd, request);
    output_stream from_start = {.job = id, .attempt = 1, .follows = true, .goes_on_to_later_attempts = true};
    json_t *ended = link_expect(follow(from_start, jobd));
    int status = job_status_conclude(json_object_get(ended, "job"));
    json_decref(ended);
    return status;
}
