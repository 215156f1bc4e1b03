/* Columns on stdout. On a terminal they fit its width: the last column is cut, and optional ones give way first. */
#pragma once

#include "client/screen/terminal.h"

/* For one column, which never gives way, and takes the room that the last can spare. */
enum { TABLE_GROWS = -1 };

typedef struct {
    const char *title; /* NULL ends the list */
    bool aligns_right;
    int gives_way; /* 0 never; else the highest goes first; or TABLE_GROWS */
} table_column;

typedef struct {
    const table_column *columns;
    struct table_cell *cells;
    size_t cell_count;
} table;

/* Adds the next cell, row by row, and returns its text to fill in. The text must be escaped. */
buffer *table_add(table *self, colour shade);

/* Prints and frees the table. A column whose cells are all empty is left out. */
void table_print(table *self);
