#include "client/top/overview.h"

#include "client/screen/job_table.h"
#include "client/top/paint.h"
#include "proto/attention.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"

#include <curses.h>
#include <sys/param.h>

enum { HEADER_LINES = 4, CONCERN_MS = 3000 };

static int name_width(void) {
    return MIN(COLS / 7, 28);
}

static int bar_width(void) {
    return MAX(4, MIN((COLS - 60) / 2, 24));
}

static void draw_throughput(const model *known) {
    static const char *const levels[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    double highest = 1;
    for (int i = 0; i < RATE_SAMPLES; i++)
        highest = MAX(highest, known->rates[i]);
    buffer line = {0};
    for (int i = 0; i < RATE_SAMPLES; i++)
        buffer_add_text(&line, levels[(int)(known->rates[i] / highest * 7)]);
    paint_text(0, DIM, "throughput");
    paint_buffer(0, GREEN, &line);
    paint_format(0, BOLD, "%.1f/s", known->rates[RATE_SAMPLES - 1]);
}

static void draw_resources(json_t *resources) {
    const char *name;
    const json_t *each;
    json_object_foreach (resources, name, each) {
        if (json_number_value(json_object_get(each, "total")) <= 0)
            continue;
        buffer text = {0};
        describe_use(&text, name, each);
        paint_text(0, DIM, name);
        paint_buffer(0, PLAIN, &text);
    }
}

/* One line has room for one, so they take turns. */
static void draw_concerns(const json_t *concerns) {
    size_t count = json_array_size(concerns);
    size_t index = count ? (size_t)(clock_steady_ms() / CONCERN_MS) % count : 0;
    const json_t *concern = json_array_get(concerns, index);
    buffer text = {0};
    if (count > 1)
        buffer_format(&text, "%zu of %zu: ", index + 1, count);
    describe_value(&text, json_object_get(concern, "text"));
    paint_buffer(0, has_text(concern, "severity", "critical") ? RED : YELLOW, &text);
}

static void draw_header(const model *known) {
    static const char *const counts[] = {"poolSize", "activeCount", "taskCount", "completedTaskCount", NULL};
    paint_line(0, false);
    for (const char *const *count = counts; *count; count++) {
        paint_text(0, DIM, *count);
        paint_format(0, BOLD, "%lld ", (long long)integer_at(known->figures, *count));
    }
    paint_line(1, false);
    if (!known->is_connected)
        paint_text(0, RED, "The daemon does not answer. This is what was last seen; trying again.");
    else
        draw_throughput(known);
    paint_line(2, false);
    draw_resources(known->resources);
    paint_line(3, false);
    draw_concerns(json_object_get(known->figures, "concerns"));
}

static void draw_pool_titles(void) {
    paint_text(name_width(), BOLD, "POOL");
    paint_text(bar_width() + 8, BOLD, "WORKERS");
    paint_text(bar_width() + 8, BOLD, "QUEUE");
    paint_text(-7, BOLD, "OLDEST");
    paint_text(-7, BOLD, "WAITING");
    paint_text(0, BOLD, "STATE");
}

/* Without a capacity, the bar grows by a sixth for each digit. */
static double queue_share(const json_t *pool) {
    int64_t queued = integer_at(pool, "queueSize");
    if (integer_at(pool, "queueCapacity"))
        return (double)queued / (double)integer_at(pool, "queueCapacity");
    double share = 0;
    for (; queued; queued /= 10)
        share += 1.0 / 6;
    return share;
}

static void draw_pool(const json_t *pool) {
    long long active = integer_at(pool, "activeCount");
    long long limit = MAX(integer_at(pool, "maximumPoolSize"), integer_at(pool, "poolSize"));
    double oldest = json_number_value(json_object_get(pool, "oldestQueuedSeconds"));
    bool is_paused = is_true_at(pool, "paused");
    bool is_open = has_text(pool, "runState", "RUNNING");
    bool is_slow = oldest >= LATE_SECONDS;
    paint_text(name_width(), PLAIN, text_at(pool, "name"));
    paint_bar(bar_width(), CYAN, (double)active / (double)MAX(limit, 1),
              (double)integer_at(pool, "poolSize") / (double)MAX(limit, 1));
    paint_format(7, PLAIN, json_is_number(json_object_get(pool, "maximumPoolSize")) ? "%lld/%lld" : "%lld", active,
                 limit);
    paint_bar(bar_width(), is_slow ? RED : YELLOW, queue_share(pool), 0);
    paint_format(7, PLAIN, "%lld", (long long)integer_at(pool, "queueSize"));
    paint_text(-7, is_slow ? RED : PLAIN, oldest > 0 ? units_format_duration((int64_t)(oldest * 1000)).text : "");
    paint_format(-7, PLAIN, "%lld", (long long)integer_at(pool, "waitingCount"));
    paint_text(0,
               is_paused || !is_open ? YELLOW
               : is_slow             ? RED
                                     : GREEN,
               is_paused  ? "paused"
               : !is_open ? text_at(pool, "runState")
               : is_slow  ? "backed up"
               : active   ? "working"
                          : "idle");
}

static void draw_job_titles(void) {
    paint_text(-7, BOLD, "JOB");
    paint_text(11, BOLD, "STATE");
    paint_text(-4, BOLD, "EXIT");
    paint_text(-7, BOLD, "TIME");
    paint_text(name_width(), BOLD, "POOL");
    paint_text(0, BOLD, "COMMAND");
}

static void draw_job(const json_t *job) {
    buffer text = {0};
    const char *signal_name = integer_at(job, "signal") ? sigabbrev_np((int)integer_at(job, "signal")) : NULL;
    paint_format(integer_at(job, "id") > 9999999 ? 0 : -7, PLAIN, "%lld", (long long)integer_at(job, "id"));
    bool is_paused = job_table_is_paused(job);
    paint_text(11, is_paused ? YELLOW : colour_of_state(text_at(job, "state")),
               is_paused ? "paused" : text_at(job, "state"));
    describe_value(&text, json_object_get(job, "exitCode"));
    buffer_add_text(&text, signal_name ? signal_name : "");
    paint_buffer(-4, PLAIN, &text);
    describe_run_time(&text, job);
    paint_buffer(-7, PLAIN, &text);
    paint_text(name_width(), PLAIN, text_at(job, "pool"));
    if (*text_at(job, "node"))
        paint_format(0, CYAN, "@%s", text_at(job, "node"));
    describe_value(&text, json_object_get(job, "name"));
    buffer_add_text(&text, text.size ? ": " : "");
    describe_program(&text, job);
    paint_buffer(0, PLAIN, &text);
    buffer_add_text(&text, *text_at(job, "reason") ? "· " : "");
    describe_value(&text, json_object_get(job, "reason"));
    paint_buffer(0, DIM, &text);
}

static void draw_schedule_titles(void) {
    paint_text(2 * name_width() - 6, BOLD, "SCHEDULE");
    paint_text(11, BOLD, "LAST RUN");
    paint_text(16, BOLD, "LAST SUCCESS");
    paint_text(21, BOLD, "NEXT");
    paint_text(-6, BOLD, "MISSED");
    paint_text(0, BOLD, "OWNER");
}

static void draw_schedule(const json_t *schedule) {
    buffer text = {0};
    int64_t due_at = time_at(schedule, "dueAt");
    bool is_paused = is_true_at(schedule, "paused");
    bool is_late = due_at != UNSET && due_at < clock_wall_ms() - LATE_SECONDS * SECOND_MS;
    paint_text(2 * name_width() - 6, PLAIN, text_at(schedule, "name"));
    paint_text(11, colour_of_state(text_at(schedule, "lastState")), text_at(schedule, "lastState"));
    int64_t succeeded_at = time_at(schedule, "lastSuccessAt");
    if (succeeded_at != UNSET)
        buffer_format(&text, "%s ago",
                      units_format_duration(MAX(0, clock_wall_ms() - succeeded_at) / 1000 * 1000).text);
    paint_buffer(16, PLAIN, &text);
    describe_due_time(&text, due_at);
    if (!text.size)
        buffer_add_text(&text, is_paused ? "paused" : *text_at(schedule, "error") ? "error" : "after its run or boot");
    paint_buffer(21, is_paused ? YELLOW : is_late ? RED : PLAIN, &text);
    paint_format(-6, PLAIN, "%lld", (long long)integer_at(schedule, "missed"));
    describe_value(&text, json_object_get(schedule, "owner"));
    paint_buffer(0, PLAIN, &text);
}

static void draw_node_titles(void) {
    paint_text(name_width(), BOLD, "NODE");
    paint_text(8, BOLD, "STATE");
    paint_text(-7, BOLD, "RUNNING");
    paint_text(0, BOLD, "RESOURCES");
}

static void draw_node(const json_t *node) {
    buffer name = {0};
    bool is_live = is_true_at(node, "live");
    bool is_draining = is_true_at(node, "draining");
    describe_value(&name, json_object_get(node, "name"));
    paint_buffer(name_width(), PLAIN, &name);
    paint_text(8, !is_live ? RED : is_draining ? YELLOW : GREEN, !is_live ? "down" : is_draining ? "draining" : "up");
    paint_format(-7, PLAIN, "%lld", (long long)integer_at(node, "claims"));
    draw_resources(is_live ? json_object_get(node, "resources") : NULL);
}

/* `height` counts the titles. */
static void draw_section(const model *known, section which, int top, int height) {
    static const struct {
        void (*titles)(void);
        void (*row)(const json_t *row);
    } parts[] = {{draw_pool_titles, draw_pool},
                 {draw_job_titles, draw_job},
                 {draw_schedule_titles, draw_schedule},
                 {draw_node_titles, draw_node}};
    static size_t firsts[SECTION_COUNT];
    size_t count = json_array_size(known->rows[which]);
    size_t shown = (size_t)MAX(height - 1, 1);
    size_t selected = known->selected[which];
    size_t first = MIN(MIN(firsts[which], selected), count - MIN(count, shown));
    firsts[which] = first = MAX(first, selected + 1 - MIN(selected + 1, shown));
    paint_line(top, false);
    parts[which].titles();
    if (count > first + shown && which != SECTION_JOBS)
        paint_format(0, DIM, "+%zu", count - first - shown);
    for (size_t i = first; i < MIN(count, first + shown); i++) {
        paint_line(++top, which == known->section && i == selected);
        parts[which].row(json_array_get(known->rows[which], i));
    }
    if (!count) {
        paint_line(++top, false);
        paint_text(0, DIM, known->search.size ? "No job matches." : "No jobs yet. Try: jobctl submit 'echo hello'");
    }
}

/* With its titles; 0 for an empty one. */
static int height_of(const model *known, section which, int most_rows) {
    int rows = MIN((int)json_array_size(known->rows[which]), MAX(1, most_rows));
    return rows + (rows > 0);
}

void overview_draw(const model *known) {
    int room = LINES - HEADER_LINES - 1;
    int gap = LINES >= 20;
    int heights[SECTION_COUNT] = {[SECTION_POOLS] = MAX(1, height_of(known, SECTION_POOLS, room / 4)),
                                  [SECTION_SCHEDULES] = height_of(known, SECTION_SCHEDULES, room / 6),
                                  [SECTION_NODES] = height_of(known, SECTION_NODES, room / 6)};
    for (int which = 0; which < SECTION_COUNT; which++)
        room -= heights[which] ? heights[which] + gap : 0;
    heights[SECTION_JOBS] = MAX(room, 2);
    draw_header(known);
    for (int which = 0, top = HEADER_LINES; which < SECTION_COUNT && top < LINES - 1; which++) {
        if (heights[which]) {
            draw_section(known, (section)which, top, heights[which]);
            top += heights[which] + gap;
        }
    }
}
