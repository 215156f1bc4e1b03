/* A command with {} in it, to be filled with one value after another. A value always stays data: in shell text it is
 * quoted, and a place where quoting would not protect it is refused. Pure functions. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"

/* These append the template to use, which has {} at its end if the given one has no placeholder. */
bool template_from_shell_text(const char *text, buffer *out, problem *why);
bool template_from_words(char *const *words, size_t count, buffer *out, problem *why);

/* Appends the text with its placeholders replaced: {} by the value, {.} without its extension, {/} without its folder.
 */
void template_fill(buffer *out, const char *text, const char *value, bool quotes);
