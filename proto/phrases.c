#include "proto/phrases.h"

#include "proto/needs.h"

#include <sys/param.h>

void phrase_add_parents(buffer *out, const int64_t *parents, size_t count) {
    buffer_add_text(out, count == 1 ? "waits for job" : "waits for jobs");
    for (size_t i = 0; i < MIN(count, MOST_PARENTS_NAMED); i++)
        buffer_format(out, "%s %" PRId64, !i ? "" : i + 1 == count ? " and" : ",", parents[i]);
    buffer_add_text(out, count > MOST_PARENTS_NAMED ? " and more" : "");
}

void phrase_add_stagger(buffer *out, int64_t interval_ms) {
    buffer_format(out, "its batch starts one job every %s (--stagger)", units_format_duration(interval_ms).text);
}

void phrase_add_shortage(buffer *out, const char *resource, int64_t wanted, int64_t there, const char *holder) {
    if (wanted <= there)
        return;
    buffer_format(out, "%sneeds %s %s; ", out->size ? ", and " : "", needs_format_amount(resource, wanted).text,
                  needs_noun(resource, wanted));
    units_text amount = needs_format_amount(resource, there);
    if (holder)
        buffer_format(out, "%s has %s", holder, amount.text);
    else
        buffer_format(out, "%s %s free", amount.text, strcmp(resource, MEMORY) == 0 || there == WHOLE ? "is" : "are");
}

void phrase_set_deadlock(problem *why, int64_t waiter, int64_t awaited, const char *advice) {
    problem_set(why, PROBLEM_DEADLOCK,
                "job %" PRId64 " would wait for ever: job %" PRId64 " cannot end before it does. "
                "If all of a pool's workers wait for its jobs, %s",
                waiter, awaited, advice);
}
