/* A program's one HTTP server: evhttp, with limits on connections, sizes and time. For the thread of its event loop. */
#pragma once

#include "proto/base/problem.h"

#include <event2/http.h>

enum { HTTP_FORBIDDEN = 403 };

/* It must answer each request with http_reply, at once or within a time of its own. */
typedef void http_handler(struct evhttp_request *request);

/* Any thread. A listening socket, or -1. */
int http_server_bind(const char *address, problem *why);
int http_server_port(int fd);

void http_server_init(struct event_base *base, http_handler *handler);

/* Takes the socket over, and closes the one before. With -1 it only does that. */
void http_server_listen(int fd);

/* The path without its query; never NULL. */
const char *http_path(const struct evhttp_request *request);

void http_add_header(struct evhttp_request *request, const char *name, const char *value);
void http_reply(struct evhttp_request *request, int status, const char *type, const char *body, size_t size);
void http_reply_text(struct evhttp_request *request, int status, const char *text);

/* It takes the value over. */
void http_reply_json(struct evhttp_request *request, int status, json_t *value);
