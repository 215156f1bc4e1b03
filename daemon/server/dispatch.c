#include "daemon/server/dispatch.h"

#include "daemon/os/usage.h"
#include "daemon/server/handlers.h"
#include "proto/base/memory.h"
#include "proto/frame.h"

/* About 10 ms of parsing. The parts of `jobctl batch` are a little shorter. */
enum { LONGEST_LINE_FOR_THE_LOOP = 544 * KIB };

static bool find_handler(call *self, const op_form *form) {
    static const op_handler *const tables[] = {SUBMIT_HANDLERS,  JOB_HANDLERS,    CONTROL_HANDLERS, QUEUE_HANDLERS,
                                               LOG_HANDLERS,     CLEAN_HANDLERS,  POOL_HANDLERS,    SCHEDULE_HANDLERS,
                                               CRONTAB_HANDLERS, DAEMON_HANDLERS, BATCH_HANDLERS,   NOTIFY_HANDLERS,
                                               LEASE_HANDLERS};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const op_handler *each = tables[i]; each->name && !self->op; each++)
            self->op = strcmp(each->name, form->name) == 0 ? each : NULL;
    return self->op ||
           FAIL_BAD(&self->why, "%s is for a cluster; use `jobctl --cluster`, or the socket of jobd-cluster",
                    form->name);
}

static bool check_permission(call *self, const op_form *form) {
    self->needs_crontab = !self->client->is_allowed && form->access == FOR_READERS;
    if (!self->client->is_allowed && form->access != FOR_ANYONE && !self->needs_crontab)
        return call_refuse_stranger(self);
    return ops_check_owner(form, self->client->is_owner, "daemon", &self->why);
}

bool dispatch_parse(call *self, json_t *request, bool is_first_in_line) {
    const op_form *form = ops_find_form(request, &self->why);
    self->form = form;
    if (!form || !find_handler(self, form) || !check_permission(self, form) ||
        !request_take_arguments(form, request, &self->arguments, &self->ids, &self->why))
        return false;
    if (self->arguments.ids) { /* the set has them now, in less memory */
        json_decref(self->arguments.ids);
        self->arguments.ids = json_array();
        call_add_memory(self, self->ids.count * sizeof(id_range));
    }
    if (self->arguments.env == true || self->arguments.input == true)
        self->weight += LONGEST_REQUEST;
    call_prepare_in(self, self->op->prepare_kind, self->op->prepare);
    /* Behind other requests, it must wait to see their effects. */
    if (self->op->needs_no_store && is_first_in_line)
        self->op->run(self);
    return !self->has_failed && (!self->op->parse || self->op->parse(self, request));
}

static void parse_text(call *self, bool is_first_in_line) {
    json_t *request = frame_parse(self->text, self->text_length, &self->why);
    self->has_failed = !request || !dispatch_parse(self, request, is_first_in_line);
    json_decref(request);
    self->weight += self->op ? self->op->reply_size : 0;
}

static void parse_long_text(call *self) {
    parse_text(self, false);
}

call *dispatch_line(client *asker, const char *line, size_t length, bool is_first_in_line,
                    void (*on_progress)(call *)) {
    call *self = call_create();
    self->client = asker;
    self->on_progress = on_progress;
    self->text = line;
    self->text_length = length;
    call_add_memory(self, length);
    /* The line is still counted as the connection's input, too. */
    self->has_failed = length > SMALL_MESSAGE && !usage_has_memory(asker->uid, (int64_t)length, 2, &self->why);
    if (!self->has_failed && length > LONGEST_LINE_FOR_THE_LOOP) {
        call_start_after(self, parse_long_text);
        return self;
    }
    if (!self->has_failed)
        parse_text(self, is_first_in_line);
    call_start(self);
    return self;
}
