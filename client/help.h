/* --help, from the tables of verbs, options and settings. */
#pragma once

#include "client/options.h"

#include <stdio.h>

/* The verbs whose names start with `prefix`. */
void help_print_verbs(FILE *out, const char *prefix);
void help_print_verb(const verb *self);
