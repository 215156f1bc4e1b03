/* Where a batch's command line says that its lines or values come from. Wrong usage or input ends the program. */
#pragma once

#include "client/batch/sweep.h"
#include "client/options.h"

/* How many of the verb's words stand before the first :::, ::::, :::+ or ::::+. */
size_t sources_start(const invocation *command);

/* Each source after those words, and --csv. Without any, the file at `path`. */
void sources_read(const invocation *command, const char *path, sweep *out);

/* "-" is standard input. Returns the file's name for messages. */
const char *sources_read_file(const invocation *command, const char *path, buffer *out);
