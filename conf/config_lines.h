/* The syntax of jobd.conf: it takes a text apart into sections and settings. One thread at a time. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"

/* The caller sets the first two members, and frees `line`. */
typedef struct {
    const char *rest;
    const char *end;
    int number;
    buffer line;
    /* They point into `line`. A section has its first word as the key, and its name or "" as the value. */
    const char *key;
    const char *value;
} config_lines;

typedef enum { CONFIG_END, CONFIG_SECTION, CONFIG_SETTING, CONFIG_ERROR } config_item;

config_item config_lines_next(config_lines *self, problem *why);

/* A phrase to end a message with, if the value seems to hold a comment or quotes; else "". */
const char *config_lines_likely_slip(const char *value);
