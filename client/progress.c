#include "client/progress.h"

#include "client/screen/terminal.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>

enum { WIDEST_BAR = 30, NARROWEST_BAR = 5, FIGURES_WIDTH = 62 };

int64_t progress_count(const json_t *counts, unsigned states) {
    int64_t count = 0;
    for (int state = 0; state < JOB_STATE_COUNT; state++)
        count += job_state_in(state, states) ? integer_at(counts, JOB_STATE_NAMES[state]) : 0;
    return count;
}

static bool is_drawn;

void progress_draw(const progress *self, const json_t *counts) {
    int64_t ended = progress_count(counts, ENDED_STATES);
    int64_t failed = progress_count(counts, FAILURE_STATES);
    double rate =
        (double)(ended - self->ended_at_start) * 1000 / (double)MAX(clock_steady_ms() - self->started_at_ms, 1);
    buffer figures = {0};
    buffer_format(&figures, "%" PRId64 "/%" PRId64 " done, %" PRId64 " failed, %" PRId64 " running", ended, self->total,
                  failed, progress_count(counts, STATE_BIT(JOB_RUNNING)));
    if (rate > 0) {
        int64_t seconds_left = (int64_t)((double)(self->total - ended) / rate) + 1;
        buffer_format(&figures, ", %.*f/s, %s left", rate < 1 ? 2 : rate < 10, rate,
                      units_format_duration(seconds_left * 1000).text);
    }
    int room = terminal_width(stderr) - 1;
    /* Sized for the longest figures, so that the bar does not change its length as they do. */
    int width = MIN(WIDEST_BAR, room - MAX((int)figures.size, FIGURES_WIDTH) - 3);
    buffer line = {0};
    if (width >= NARROWEST_BAR) {
        buffer_format(&line, "[%s", terminal_colour(stderr, failed ? RED : GREEN));
        for (int cell = 0; cell < width; cell++)
            buffer_add_text(&line, cell < ended * width / MAX(self->total, 1) ? "#" : " ");
        buffer_format(&line, "%s] ", terminal_colour(stderr, PLAIN));
    }
    fprintf(stderr, "\r%s%.*s\033[K", line.size ? line.data : "", room, figures.data);
    is_drawn = true;
    buffer_free(&line);
    buffer_free(&figures);
}

void progress_erase(void) {
    if (is_drawn)
        fputs("\r\033[K", stderr);
    is_drawn = false;
}
