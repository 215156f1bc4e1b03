#include "client/foreground.h"

#include "client/job_status.h"
#include "client/output_stream.h"
#include "client/screen/terminal.h"
#include "proto/base/units.h"

#include <inttypes.h>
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

typedef struct {
    json_t *ids;
    bool are_cancelled;
} foreground_jobs;

static json_t *ids_of(const json_t *made) {
    json_t *ids = json_object_get(made, "ids");
    return ids ? json_incref(ids) : json_pack("[I]", (json_int_t)integer_at(made, "id"));
}

static void cancel_jobs(foreground_jobs *jobs) {
    daemon_link jobd = {0};
    bool is_one = json_array_size(jobs->ids) == 1;
    json_decref(link_try(&jobd, json_pack("{sssO}", "op", "cancel", is_one ? "id" : "ids",
                                          is_one ? json_array_get(jobs->ids, 0) : jobs->ids)));
    link_close(&jobd);
    jobs->are_cancelled = true;
}

/* Streams the output until its end. It returns the reply to the wait that `waiter` has out, and cancels all jobs when
 * it is interrupted or its output is no longer read. */
static json_t *follow(output_stream first, daemon_link *waiter, foreground_jobs *jobs) {
    output_stream streams[] = {first, first};
    daemon_link readers[2] = {0};
    daemon_link *links[] = {&readers[0], &readers[1], waiter};
    for (int stream = 0; stream < 2; stream++) {
        streams[stream].stream = stream;
        output_stream_ask(&streams[stream], &readers[stream]);
    }
    json_t *ended = NULL;
    while (readers[0].unanswered.size || readers[1].unanswered.size || !ended) {
        bool is_broken = streams[0].is_broken || streams[1].is_broken;
        if (!jobs->are_cancelled && (interruptions || is_broken || *reply_error_code(ended)))
            cancel_jobs(jobs);
        if (is_broken || interruptions > 1)
            _exit(128 + (is_broken ? SIGPIPE : SIGINT));
        json_t *reply;
        daemon_link *source = link_await(links, 3, -1, false, &reply);
        if (source && source == waiter)
            ended = reply;
        else if (source)
            output_stream_take(&streams[source - readers], source, reply);
    }
    for (int stream = 0; stream < 2; stream++) {
        output_stream_end(&streams[stream]);
        link_close(&readers[stream]);
    }
    return ended;
}

static int run_one(daemon_link *jobd, foreground_jobs *jobs, size_t index, const char *node) {
    int64_t id = json_integer_value(json_array_get(jobs->ids, index));
    json_t *request = json_pack("{sssIsb}", "op", "wait", "id", (json_int_t)id, "hold", true);
    link_add_caller(request);
    link_send(jobd, request);
    output_stream from_start = {.job = id,
                                .attempt = 1,
                                .follows = true,
                                .goes_on_to_later_attempts = true,
                                .tag = *node ? node : NULL,
                                .after_tag = ": "};
    json_t *ended = link_expect(follow(from_start, jobd, jobs));
    int status = job_status_conclude_on(node, json_object_get(ended, "job"));
    json_decref(ended);
    return status;
}

int foreground_run(daemon_link *jobd, const json_t *made) {
    foreground_jobs jobs = {.ids = ids_of(made)};
    int status = 0;
    for (size_t i = 0; i < json_array_size(jobs.ids); i++) {
        buffer node = {0};
        describe_value(&node, json_array_get(json_object_get(made, "nodes"), i));
        int own = run_one(jobd, &jobs, i, node.size ? node.data : "");
        status = status ? status : own;
        buffer_free(&node);
    }
    json_decref(jobs.ids);
    return status;
}

void foreground_print_ids(const json_t *made) {
    json_t *ids = ids_of(made);
    for (size_t i = 0; i < json_array_size(ids); i++)
        printf("%" PRId64 "\n", (int64_t)json_integer_value(json_array_get(ids, i)));
    json_decref(ids);
}
