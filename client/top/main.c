/* jobctl-top: what `jobctl top` runs. This file has its keys. */
#include "client/top/overview.h"
#include "client/top/paint.h"
#include "client/top/viewer.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

#include <curses.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

enum { REFRESH_MS = 1000, OUTPUT_REFRESH_MS = 300, NOTICE_MS = 4000, PATIENCE_MS = 3000, FAR = 1 << 20 };
enum { ESCAPE = 27, DELETE = 127, LONGEST_SEARCH = 200 };

static model known = {.daemon.patience_ms = PATIENCE_MS};
static viewer output;
static int64_t job_to_cancel; /* while the question stands */
static bool is_typing;        /* a text to search for */
static buffer notice;
static int64_t notice_until;
static int64_t refresh_at;

static buffer *new_notice(void) {
    buffer_truncate(&notice, 0);
    notice_until = clock_steady_ms() + NOTICE_MS;
    return &notice;
}

static void draw_search(const char *hint) {
    buffer text = {0};
    buffer_add_text(&text, "/");
    text_escape(&text, known.search.data, known.search.size);
    paint_buffer(0, YELLOW, &text);
    paint_text(0, DIM, hint);
}

static void draw(void) {
    erase();
    if (output.id)
        viewer_draw(&output);
    else
        overview_draw(&known);
    paint_line(LINES - 1, false);
    if (job_to_cancel)
        paint_format(0, YELLOW, "Cancel job %lld? y/n", (long long)job_to_cancel);
    else if (is_typing)
        draw_search("Enter keeps it, Esc drops it");
    else if (notice.size && clock_steady_ms() < notice_until)
        paint_text(0, YELLOW, notice.data);
    else if (output.id)
        paint_text(0, DIM, "↑↓ PgUp PgDn Home End scroll  c cancel  r retry  q back");
    else if (known.search.size)
        draw_search("Esc shows all jobs  q quit");
    else
        paint_text(0, DIM, "↑↓ Tab  Enter output  / search  c cancel  r retry  p pause  f first  q quit");
    refresh();
}

/* For a schedule, its last run. 0 if there is none. */
static int64_t chosen_job(void) {
    int64_t id =
        output.id ? output.id : integer_at(model_selection(&known), known.section == SECTION_JOBS ? "id" : "lastJob");
    if (!id)
        buffer_add_text(new_notice(), "Select a job first, or a schedule that has run");
    return id;
}

/* A daemon that hangs would carry the request out whenever it wakes. It takes the request over. */
static json_t *send_change(json_t *request) {
    json_t *probe = model_ask(&known, json_pack("{ss}", "op", "metrics"), new_notice());
    json_t *reply = probe ? model_ask(&known, json_incref(request), &notice) : NULL;
    if (!reply && !known.daemon.is_open)
        buffer_add_text(&notice, probe ? "; that may still take effect" : ", so that was not sent");
    notice_until = clock_steady_ms() + NOTICE_MS;
    draw(); /* the next refresh may hang too */
    json_decref(probe);
    json_decref(request);
    return reply;
}

static void act_on_job(const char *op, int64_t id) {
    json_t *reply = id ? send_change(json_pack("{sssI}", "op", op, "id", (json_int_t)id)) : NULL;
    const char *state = text_at(json_object_get(reply, "job"), "state");
    bool is_stopping = strcmp(op, "cancel") == 0 && strcmp(state, "running") == 0;
    bool is_paused = is_true_at(json_object_get(reply, "job"), "paused");
    if (reply)
        buffer_format(&notice, "Job %lld is %s%s", (long long)id,
                      is_stopping ? "being stopped"
                      : is_paused ? "paused"
                                  : state,
                      strcmp(op, "first") == 0 ? ", and was moved to the front" : "");
    json_decref(reply);
}

/* The selected schedule or pool, or the pool of the selected job. */
static void pause_or_resume(void) {
    const json_t *row = model_selection(&known);
    if (known.section == SECTION_NODES) {
        buffer_add_text(new_notice(), "Use `jobctl --cluster node drain` for a node");
        return;
    }
    if (known.section == SECTION_JOBS)
        row = json_object_get(json_object_get(known.figures, "pools"), text_at(row, "pool"));
    bool is_schedule = known.section == SECTION_SCHEDULES;
    bool resumes = is_true_at(row, "paused");
    const char *kind = is_schedule ? "schedule" : "pool";
    json_t *request = json_pack("{ss++ss}", "op", kind, ".", resumes ? "resume" : "pause",
                                is_schedule ? "name" : "pool", text_at(row, "name"));
    json_object_set(request, "owner", json_object_get(row, "owner"));
    json_t *reply = send_change(request);
    if (reply)
        buffer_format(&notice, "%s %s %s", resumes ? "Resumed" : "Paused", kind, text_at(row, "name"));
    json_decref(reply);
}

static int rows_for(int key) {
    static const struct {
        int keys[2];
        int rows;
    } moves[] = {{{KEY_UP, 'k'}, -1},    {{KEY_DOWN, 'j'}, 1},    {{KEY_PPAGE, 'b'}, -10},
                 {{KEY_NPAGE, ' '}, 10}, {{KEY_HOME, 'g'}, -FAR}, {{KEY_END, 'G'}, FAR}};
    for (size_t i = 0; i < sizeof moves / sizeof *moves; i++)
        if (key == moves[i].keys[0] || key == moves[i].keys[1])
            return moves[i].rows;
    return 0;
}

static void type_search(int key) {
    if (key == '\n' || key == KEY_ENTER || key == ESCAPE) {
        is_typing = false;
        buffer_truncate(&known.search, key == ESCAPE ? 0 : known.search.size);
        model_begin_search(&known);
        refresh_at = 0;
    } else if ((key == KEY_BACKSPACE || key == DELETE) && known.search.size) {
        buffer_truncate(&known.search, known.search.size - 1);
        text_end_on_whole_character(&known.search);
    } else if (key >= ' ' && key != DELETE && key <= UCHAR_MAX && known.search.size < LONGEST_SEARCH) {
        buffer_add(&known.search, &(char){(char)key}, 1);
    }
}

/* False when it is time to leave. */
static bool take_key(int key) {
    int rows = rows_for(key);
    if (is_typing || (key == ESCAPE && known.search.size && !output.id && !job_to_cancel)) {
        type_search(key);
        return true;
    }
    if (job_to_cancel) {
        act_on_job("cancel", key == 'y' ? job_to_cancel : 0);
        job_to_cancel = 0;
    } else if (rows && output.id) {
        output.lines_from_end = MAX(0, output.lines_from_end - rows);
    } else if (rows) {
        model_move(&known, rows);
    } else if (key == 'c') {
        job_to_cancel = chosen_job();
    } else if (key == 'r') {
        act_on_job("retry", chosen_job());
    } else if (output.id) {
        if (key == 'q' || key == ESCAPE || key == KEY_LEFT)
            viewer_close(&output);
    } else if (key == '\n' || key == KEY_ENTER || key == KEY_RIGHT) {
        output.id = chosen_job();
    } else if (key == '\t') {
        model_next_section(&known);
    } else if (key == '/') {
        is_typing = true;
    } else if (key == 'f') {
        act_on_job("first", chosen_job());
    } else if (key == 'p' && known.section == SECTION_JOBS) {
        act_on_job(is_true_at(model_selection(&known), "paused") ? "resume" : "pause", chosen_job());
    } else if (key == 'p' || key == 'P') {
        pause_or_resume();
    } else if (key == 'q') {
        return false;
    }
    refresh_at = rows || key == '\t' ? refresh_at : 0;
    return true;
}

static void refresh_what_is_shown(void) {
    buffer complaint = {0};
    int64_t began_at = clock_steady_ms();
    if (output.id)
        viewer_refresh(&output, &known, &complaint);
    else
        model_refresh(&known);
    if (complaint.size)
        buffer_add_text(new_notice(), complaint.data);
    buffer_free(&complaint);
    /* A search may read every job, which must stay a small part of the daemon's time. */
    int64_t rest = known.search.size ? 10 * (clock_steady_ms() - began_at) : 0;
    refresh_at = clock_steady_ms() + (output.id ? OUTPUT_REFRESH_MS : MAX(REFRESH_MS, rest));
}

static bool terminal_is_gone(void) {
    struct pollfd input = {STDIN_FILENO, 0, 0};
    return poll(&input, 1, 0) > 0;
}

int main(int argc, char **argv) {
    if (argc != 2)
        die_with(EXIT_USAGE, "this is a part of jobctl; run `jobctl top`");
    known.daemon.path = argv[1];
    paint_open();
    for (bool goes_on = true; goes_on;) {
        if (clock_steady_ms() >= refresh_at)
            refresh_what_is_shown();
        draw();
        timeout((int)MAX(0, refresh_at - clock_steady_ms()));
        int key = getch();
        goes_on = key == ERR ? !terminal_is_gone() : key == KEY_RESIZE || take_key(key);
    }
    return 0;
}
