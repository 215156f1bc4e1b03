/* Text on the ncurses screen, a line at a time from left to right. It must have been escaped. */
#pragma once

#include "client/screen/terminal.h"

/* Takes over the terminal until the program exits. */
void paint_open(void);

/* Goes to the start of a line. A marked one is drawn in reverse. */
void paint_line(int row, bool is_marked);

/* Fills `width` columns, cutting what does not fit, and leaves one free. A negative width aligns right; 0 takes what
 * the text needs. */
void paint_text(int width, colour shade, const char *text);
void paint_format(int width, colour shade, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* The same, and frees the buffer. */
void paint_buffer(int width, colour shade, buffer *text);

/* `full` and `present` are shares of the whole, and the first lies within the second. */
void paint_bar(int width, colour shade, double full, double present);

/* For what is written with ncurses itself from now on. The colour is 0 to 7, or -1 for none. */
void paint_use_output_style(int ansi_colour, bool is_bold);
