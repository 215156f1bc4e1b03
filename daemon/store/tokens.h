/* The reply to each request that carried a token, kept for a while so that a resend gets it again. Store thread only.
 */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

/* Appends the reply, if the token is known. */
bool store_token_find(int64_t uid, const buffer *token, buffer *reply);
void store_token_add(int64_t uid, const buffer *token, const buffer *reply);
void store_token_remove(int64_t uid, const buffer *token);
