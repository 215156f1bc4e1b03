#include "client/top/paint.h"

#include <curses.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>

enum { FIRST_OUTPUT_PAIR = CYAN + 1 };

static int line;
static int column;
static attr_t mark;

static void close_screen(void) {
    endwin();
}

void paint_open(void) {
    static const short colours[] = {
        [RED] = COLOR_RED, [GREEN] = COLOR_GREEN, [YELLOW] = COLOR_YELLOW, [CYAN] = COLOR_CYAN};
    setlocale(LC_CTYPE, "C.UTF-8");
    if (!newterm(NULL, stdout, stdin))
        die("top cannot drive this terminal; set TERM to one that terminfo knows");
    atexit(close_screen);
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    set_escdelay(50);
    if (*terminal_colour(stdout, RED) && start_color() == OK && use_default_colors() == OK) {
        for (int shade = RED; shade <= CYAN; shade++)
            init_pair((short)shade, colours[shade], -1);
        /* Black and white are left to the terminal's own, so that they show on any background. */
        for (int shade = COLOR_BLACK; shade <= COLOR_WHITE; shade++)
            init_pair((short)(FIRST_OUTPUT_PAIR + shade), (short)(shade % COLOR_WHITE ? shade : -1), -1);
    }
}

void paint_use_output_style(int ansi_colour, bool is_bold) {
    attr_set(is_bold ? A_BOLD : A_NORMAL, (short)(ansi_colour < 0 ? 0 : FIRST_OUTPUT_PAIR + ansi_colour), NULL);
}

void paint_line(int row, bool is_marked) {
    line = row;
    column = 0;
    mark = is_marked ? A_REVERSE : A_NORMAL;
    mvhline(row, 0, ' ' | mark, COLS);
}

void paint_text(int width, colour shade, const char *text) {
    int room = MIN(width ? abs(width) : COLS, COLS - column);
    if (room < 1)
        return;
    size_t bytes;
    int used = terminal_measure(text, room, &bytes);
    bool is_cut = text[bytes] != '\0';
    if (is_cut)
        used = terminal_measure(text, room - 1, &bytes) + 1;
    attr_t style = shade == BOLD ? A_BOLD : shade == DIM ? A_DIM : (attr_t)COLOR_PAIR(shade);
    attr_set(mark ? mark : style & ~A_COLOR, (short)(mark ? 0 : PAIR_NUMBER(style)), NULL);
    if (move(line, column + (width < 0 ? room - used : 0)) == OK) {
        addnstr(text, (int)bytes);
        addstr(is_cut ? "…" : "");
    }
    attr_set(A_NORMAL, 0, NULL);
    column += (width ? room : used) + 1;
}

void paint_format(int width, colour shade, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    paint_text(width, shade, text);
}

void paint_buffer(int width, colour shade, buffer *text) {
    paint_text(width, shade, text->data ? text->data : "");
    buffer_free(text);
}

void paint_bar(int width, colour shade, double full, double present) {
    buffer bar = {0};
    for (int cell = 0; cell < width; cell++) {
        double start = (double)cell / width;
        /* In reverse, a full block would look empty. */
        buffer_add_text(&bar, start < full ? "■" : start < present ? "□" : "·");
    }
    paint_buffer(width, shade, &bar);
}
