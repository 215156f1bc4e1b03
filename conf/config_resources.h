/* The lines of jobd.conf's [resources]. */
#pragma once

#include "proto/needs.h"

/* So that any grant fits its place beside a runner's journal. */
enum { LARGEST_RESOURCES_TEXT = 16 * 1024 };

/* Adds one line to a text of needs.h. */
bool config_resources_set(buffer *resources, const char *key, const char *value, problem *why);
/* Whether each name in `needs` is one that every machine has, or one of these. */
bool config_resources_check_names(const buffer *resources, const char *needs, problem *why);
