/* Reads a CSV file with a header, as a spreadsheet saves it. Pure functions. */
#pragma once

#include "client/batch/value_list.h"

/* `separator` is 0 if the user named none. */
bool csv_list_parse(value_list *out, char separator, const buffer *input, problem *why);
