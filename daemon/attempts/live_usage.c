#include "daemon/attempts/live_usage.h"

#include "daemon/attempts/runner_link.h"
#include "daemon/os/processes.h"
#include "proto/base/memory.h"

json_t *live_usage_describe(int64_t runner_id, int64_t job, int64_t attempt) {
    journal *notes = memory_zeroed(sizeof *notes);
    runner_link_read_journal(runner_id, notes);
    const journal_record *record = journal_find(notes, job, attempt);
    process_set found = {0};
    /* From the runner down, since it has become the parent of those that have lost their own. */
    bool runs = record && record->kind == RECORD_STARTED && record->pid > 0 && processes_add(&found, record->pid);
    pid_t runner = runs ? found.items->parent : 0;
    if (runner)
        processes_add(&found, runner);
    processes_add_descendants(&found);
    process sum = {0};
    for (const process *each = found.items; each < found.items + found.count; each++) {
        sum.cpu_us += each->pid == runner ? 0 : each->cpu_us;
        sum.rss_bytes += each->pid == runner ? 0 : each->rss_bytes;
    }
    json_t *usage = runs ? json_pack("{sisfsI}", "pid", record->pid, "cpuSeconds", (double)sum.cpu_us / 1e6, "rssBytes",
                                     (json_int_t)sum.rss_bytes)
                         : json_object();
    processes_free(&found);
    free(notes);
    return usage;
}
