#include "client/screen/table.h"

#include "proto/base/memory.h"

#include <limits.h>
#include <locale.h>
#include <sys/param.h>

enum { MOST_COLUMNS = 16, GAP = 2, LEAST_LAST_WIDTH = 24, WIDEST_INNER_COLUMN = 24 };

typedef struct table_cell {
    buffer text;
    colour shade;
} table_cell;

buffer *table_add(table *self, colour shade) {
    self->cells = memory_grow(self->cells, self->cell_count, sizeof *self->cells);
    table_cell *cell = &self->cells[self->cell_count++];
    *cell = (table_cell){.shade = shade};
    buffer_reserve(&cell->text, 0);
    return &cell->text;
}

static void print_cell(const char *text, colour shade, const table_column *column, int width) {
    size_t bytes;
    int used = terminal_measure(text, width, &bytes);
    bool is_cut = text[bytes] != '\0';
    if (is_cut)
        used = terminal_measure(text, width - 1, &bytes) + 1;
    int padding = width - used;
    printf("%*s%s%.*s%s%s%*s", column->aligns_right ? padding : 0, "", shade ? terminal_colour(stdout, shade) : "",
           (int)bytes, text, is_cut ? "…" : "", shade ? terminal_colour(stdout, PLAIN) : "",
           column[1].title ? GAP + (column->aligns_right ? 0 : padding) : 0, "");
}

static void fit(const table *self, size_t count, int *widths, int room) {
    size_t growing = 0;
    int missing = 0;
    for (size_t column = 0; column + 1 < count; column++) {
        int cut = MAX(widths[column] - WIDEST_INNER_COLUMN, 0);
        widths[column] -= cut;
        if (self->columns[column].gives_way == TABLE_GROWS) {
            growing = column;
            missing = cut;
        }
    }
    for (;;) {
        int used = 0;
        size_t victim = count;
        for (size_t column = 0; column + 1 < count; column++) {
            used += widths[column] ? widths[column] + GAP : 0;
            int eagerness = widths[column] ? self->columns[column].gives_way : 0;
            if (eagerness > (victim < count ? self->columns[victim].gives_way : 0))
                victim = column;
        }
        int spare = room - used - MIN(widths[count - 1], LEAST_LAST_WIDTH);
        if (victim == count || spare >= 0) {
            int growth = MIN(missing, MAX(spare, 0));
            widths[growing] += growth;
            widths[count - 1] = MIN(widths[count - 1], MAX(room - used - growth, 4));
            return;
        }
        widths[victim] = 0;
    }
}

void table_print(table *self) {
    setlocale(LC_CTYPE, "C.UTF-8");
    size_t count = 1;
    while (self->columns[count].title)
        count++;
    int widths[MOST_COLUMNS] = {0};
    for (size_t i = 0; i < self->cell_count; i++) {
        size_t bytes;
        int width = terminal_measure(self->cells[i].text.data, INT_MAX / 2, &bytes);
        if (width)
            widths[i % count] = MAX(MAX(widths[i % count], width), (int)strlen(self->columns[i % count].title));
    }
    int room = terminal_width(stdout);
    if (room)
        fit(self, count, widths, room);
    for (size_t i = 0; i < count + self->cell_count; i++) {
        const table_column *column = &self->columns[i % count];
        table_cell *cell = i < count ? NULL : &self->cells[i - count];
        if (widths[i % count])
            print_cell(cell ? cell->text.data : column->title, cell ? cell->shade : BOLD, column, widths[i % count]);
        if (!column[1].title)
            putchar('\n');
        if (cell)
            buffer_free(&cell->text);
    }
    free(self->cells);
}
