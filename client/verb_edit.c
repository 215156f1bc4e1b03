/* edit. */
#include "client/editor.h"
#include "client/job_choice.h"
#include "client/screen/terminal.h"
#include "client/slips.h"
#include "client/verbs.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <unistd.h>

/* As shell text, also for a job with `argv`. */
static buffer text_of_program(const json_t *job) {
    buffer text = {0};
    text_from_json(json_object_get(job, "command"), &text);
    describe_words_for_shell(&text, json_object_get(job, "argv"));
    return text;
}

/* Without what editors add: a BOM, CRLF and line ends at the end. */
static buffer tidy(const buffer *saved) {
    buffer text = {0};
    buffer_reserve(&text, saved->size);
    for (size_t at = text_bom_length(saved->data, saved->size); at < saved->size; at++)
        buffer_add(&text, saved->data + at, saved->data[at] != '\r' || saved->data[at + 1] != '\n');
    while (text.size && text.data[text.size - 1] == '\n')
        buffer_truncate(&text, text.size - 1);
    return text;
}

static void save(const invocation *command, daemon_link *jobd, int64_t id, const buffer *text) {
    json_t *request = json_pack("{sssIs{so}}", "op", "update", "id", (json_int_t)id, "set", "command",
                                text_to_json(text->data, text->size));
    link_add_token(request);
    json_t *reply = link_call(jobd, request);
    if (option_is_on(command, "json"))
        print_json(json_object_get(reply, "job"));
    json_decref(reply);
    slips_check_changed_program(jobd, id);
}

int verb_edit(const invocation *command) {
    static daemon_link jobd;
    require_words(command, 1, 1);
    int64_t id = job_choice_one(command, &jobd, command->words[0]);
    json_t *reply = link_call(&jobd, json_pack("{sssI}", "op", "get", "id", (json_int_t)id));
    link_close(&jobd); /* an editor may take hours */
    if (has_text(json_object_get(reply, "job"), "state", "running"))
        die("job %" PRId64 " is running; cancel it, change it, and then retry it", id);
    buffer original = text_of_program(json_object_get(reply, "job"));
    buffer_add_text(&original, "\n");
    char *path = editor_make_file("jobctl", &original);
    char *notice = memory_format("jobctl: your text is left in %s\n", path);
    last_words = notice;
    buffer saved = {0};
    if (!editor_run(path))
        die("the editor failed, so the job was not changed");
    if (!buffer_read_file(&saved, path, (size_t)2 * LONGEST_ARGUMENT))
        die("cannot read %s: %m", path);
    buffer before = tidy(&original);
    buffer after = tidy(&saved);
    if (before.size == after.size && memcmp(before.data, after.data, after.size) == 0)
        say("nothing was changed");
    else
        save(command, &jobd, id, &after);
    unlink(path);
    last_words = NULL;
    free(notice);
    free(path);
    json_decref(reply);
    buffer_free(&original);
    buffer_free(&saved);
    buffer_free(&before);
    buffer_free(&after);
    return 0;
}
