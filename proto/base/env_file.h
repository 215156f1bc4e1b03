/* The reader of files of variables, as `envFile` names them. A pure function. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"

enum { LARGEST_ENV_FILE = 1024 * 1024, MOST_VARIABLES_IN_A_FILE = 1000 };

/* Sets the file's variables in the environment. An error has the line's number, and none of its text, which may be a
 * secret. */
bool env_file_parse(const buffer *text, buffer *environment, problem *why);
