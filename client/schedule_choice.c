#include "client/schedule_choice.h"

#include "client/screen/terminal.h"
#include "proto/base/text.h"

enum { MOST_NAMED = 10 };

static json_t *ask(daemon_link *jobd, const char *op, json_t *name, json_t *owner) {
    json_t *request = json_pack("{sssosO*}", "op", op, "name", name, "owner", owner);
    link_add_token(request);
    return link_try(jobd, request);
}

static json_t *find_matches(json_t *schedules, const char *word, const char *user, bool takes_part) {
    json_t *whole = json_array();
    json_t *partial = json_array();
    size_t index;
    json_t *each;
    json_array_foreach (schedules, index, each) {
        if (user && !has_text(each, "user", user) && !has_text(each, "owner", user))
            continue;
        if (has_text(each, "name", word))
            json_array_append(whole, each);
        else if (takes_part && *word && strcasestr(text_at(each, "name"), word))
            json_array_append(partial, each);
    }
    json_array_extend(whole, json_array_size(whole) ? NULL : partial);
    json_decref(partial);
    return whole;
}

static _Noreturn void die_of_several(const char *word, const json_t *matches) {
    buffer names = {0};
    bool share_a_name = has_text(json_array_get(matches, 1), "name", text_at(json_array_get(matches, 0), "name"));
    for (size_t i = 0; i < json_array_size(matches) && i < MOST_NAMED; i++) {
        buffer_format(&names, "%s%s", i ? ", " : "", text_at(json_array_get(matches, i), "name"));
        if (share_a_name)
            buffer_format(&names, " of %s", text_at(json_array_get(matches, i), "user"));
    }
    die("%s could mean %zu schedules: %s%s; %s", word, json_array_size(matches), names.data,
        json_array_size(matches) > MOST_NAMED ? ", ..." : "",
        share_a_name ? "add --user NAME" : "give more of the name");
}

json_t *schedule_choice_call(const invocation *command, daemon_link *jobd, const char *op, bool takes_part) {
    require_words(command, 1, 1);
    const char *word = command->words[0];
    const char *user = option_value(command, "user");
    json_t *reply = user ? NULL : ask(jobd, op, text_to_json(word, strlen(word)), NULL);
    if (reply && strcmp(reply_error_code(reply), "notFound") != 0)
        return link_expect(reply);
    json_t *listed = link_call(jobd, json_pack("{ss}", "op", "schedule.list"));
    json_t *matches = find_matches(json_object_get(listed, "schedules"), word, user, takes_part);
    json_t *match = json_array_get(matches, 0);
    if (json_array_size(matches) > 1)
        die_of_several(word, matches);
    if (!match && user)
        die("you can see no schedule %s of %s; `jobctl schedule list` shows them", word, user);
    if (match && !has_text(match, "name", word))
        say("that is schedule %s", text_at(match, "name"));
    if (match) {
        json_decref(reply);
        reply = ask(jobd, op, json_incref(json_object_get(match, "name")), json_object_get(match, "owner"));
    }
    json_decref(matches);
    json_decref(listed);
    return link_expect(reply);
}
