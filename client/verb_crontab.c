/* crontab, with the messages and exit codes of Debian's crontab(1). */
#include "client/editor.h"
#include "client/link.h"
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <unistd.h>

static daemon_link jobd;

static json_t *ask(const invocation *command, const char *op, const buffer *table) {
    json_t *request = json_pack("{ssso*}", "op", op, "table", table ? text_to_json(table->data, table->size) : NULL);
    link_add_option(request, command, "user");
    json_t *reply = link_try(&jobd, request);
    link_close(&jobd); /* an editor may take hours */
    return reply;
}

static bool lacks_table(const json_t *reply) {
    const json_t *error = json_object_get(reply, "error");
    return has_text(error, "code", "notFound") && !has_text(error, "field", "user");
}

/* Scripts look for these messages as they are, so they get no prefix. */
static int conclude(json_t *reply) {
    int status = !*reply_error_code(reply) ? 0 : lacks_table(reply) ? 1 : failure_status;
    if (status)
        fprintf(stderr, "%s\n", reply_error_message(reply));
    json_decref(reply);
    return status;
}

static bool is_valid(const char *path, const buffer *table) {
    crontab parsed = crontab_parse(path, table->data, table->size, CRONTAB_OF_USER);
    bool has_errors = cron_report_faults(&parsed);
    crontab_free(&parsed);
    if (has_errors)
        fputs("errors in crontab file, can't install.\n", stderr);
    return !has_errors;
}

static bool are_equal(const buffer *a, const buffer *b) {
    return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

/* Empty if there is none. */
static bool fetch(const invocation *command, buffer *table) {
    json_t *reply = ask(command, "crontab.get", NULL);
    text_from_json(json_object_get(reply, "table"), table);
    if (!lacks_table(reply))
        return conclude(reply) == 0;
    json_decref(reply);
    return true;
}

static bool edit_and_install(const invocation *command, const char *path, const buffer *original) {
    buffer edited = {0};
    buffer current = {0};
    bool is_ready;
    do {
        buffer_free(&edited);
        is_ready = editor_run(path);
        if (!is_ready) {
            say("the editor failed, so nothing was installed");
            break;
        }
        is_ready = cron_read_table(path, &edited) && (are_equal(&edited, original) || is_valid(path, &edited));
    } while (!is_ready && terminal_confirm("Do you want to retry the same edit?"));
    bool is_done = is_ready && are_equal(&edited, original);
    if (is_done) {
        fputs("No modification made\n", stderr);
    } else if (is_ready && fetch(command, &current) && are_equal(&current, original)) {
        fputs("crontab: installing new crontab\n", stderr);
        is_done = conclude(ask(command, "crontab.set", &edited)) == 0;
    } else if (is_ready) {
        say("the table was changed by someone else meanwhile, so nothing was installed");
    }
    buffer_free(&edited);
    buffer_free(&current);
    return is_done;
}

static int edit(const invocation *command) {
    buffer original = {0};
    if (!fetch(command, &original))
        return 1;
    char *path = editor_make_file("crontab", &original);
    last_words = memory_format("crontab: edits left in %s\n", path);
    bool is_done = edit_and_install(command, path, &original);
    if (is_done)
        unlink(path);
    else
        fputs(last_words, stderr);
    buffer_free(&original);
    free(path);
    return !is_done;
}

static int install(const invocation *command, bool only_checks) {
    const char *path = command->word_count ? command->words[0] : "-";
    buffer table = {0};
    int status = !cron_read_table(path, &table) || !is_valid(path, &table);
    if (!status && only_checks)
        fputs("The syntax of the crontab file was successfully checked.\n", stderr);
    else if (!status)
        status = conclude(ask(command, "crontab.set", &table));
    buffer_free(&table);
    return status;
}

/* A terminal gets no control character of the table's but tabs and ends of lines. */
static void print_table(const buffer *table) {
    buffer shown = {0};
    if (!isatty(STDOUT_FILENO))
        buffer_add(&shown, table->data, table->size);
    else
        for (size_t at = 0; at < table->size;) {
            size_t length = strcspn(table->data + at, "\t\n");
            length += !length && !table->data[at]; /* a NUL */
            text_escape(&shown, table->data + at, length);
            buffer_add(&shown, table->data + at, !length);
            at += length + !length;
        }
    if (shown.size)
        fwrite(shown.data, 1, shown.size, stdout);
    buffer_free(&shown);
}

int verb_crontab(const invocation *command) {
    bool only_checks = option_is_on(command, "dry-run") || option_is_on(command, "test");
    int actions = option_is_on(command, "list") + option_is_on(command, "edit") + option_is_on(command, "remove");
    if (actions + only_checks > 1)
        usage_error(command, "give only one of -l, -e, -r and -n");
    require_words(command, 0, !actions);
    if (!actions)
        return install(command, only_checks);
    if (option_is_on(command, "edit"))
        return edit(command);
    if (option_is_on(command, "remove"))
        return option_is_on(command, "interactive") && !terminal_confirm("crontab: really delete the crontab?")
                   ? 0
                   : conclude(ask(command, "crontab.remove", NULL));
    failure_status = EXIT_NO_STATUS; /* programs such as Ansible take 1 for an empty table, and then write it back */
    json_t *reply = ask(command, "crontab.get", NULL);
    buffer table = {0};
    if (text_from_json(json_object_get(reply, "table"), &table))
        print_table(&table);
    buffer_free(&table);
    return conclude(reply);
}
