/* What the shells offer for a half-typed command line, from the tables of verbs, options and settings, and from the
 * daemon if one is running. */
#pragma once

#include <stddef.h>

/* `words` follow "jobctl", and the last is the one being typed. Prints a candidate a line, with a tab before its
 * description. The status is 0, or 1 where the shell should offer files. */
int completion_print(char **words, size_t count);
