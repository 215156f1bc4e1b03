/* Lets the user change a text in $VISUAL or $EDITOR. */
#pragma once

#include "proto/base/buffer.h"

/* A new temporary file with the text. The caller removes it, and frees its path. */
char *editor_make_file(const char *prefix, const buffer *text);
/* False if the editor fails. */
bool editor_run(const char *path);
