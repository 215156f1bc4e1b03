/* The values of replies in words, made safe for a terminal or a mail. Pure functions. */
#pragma once

#include "proto/base/members.h"
#include "proto/field.h"

/* Appends a value of a reply, escaped. Nothing for null. */
void describe_value(buffer *out, const json_t *value);
void describe_list(buffer *out, const json_t *array, const char *separator);
void describe_field(buffer *out, const field *entry, const json_t *value);

/* An amount of a resource or its devices; and an object of those, as in "cpus=4 gpus=[0,3]". */
void describe_amount(buffer *out, const char *resource, const json_t *amount);
void describe_needs(buffer *out, json_t *needs);
/* What is in use of its total, as in "3/8". */
void describe_use(buffer *out, const char *name, const json_t *resource);
/* Not escaped. */
void describe_words_for_shell(buffer *out, const json_t *words);
/* Appends what a job runs, as a shell would take it, escaped. */
void describe_program(buffer *out, const json_t *job);

/* Appends how a job ended or stands, as in "failed with exit code 3". */
void describe_outcome(buffer *out, const json_t *job);
/* Appends one of the `notices` of a reply, as in "failure to oncall: arrived". */
void describe_notice(buffer *out, const json_t *notice);
