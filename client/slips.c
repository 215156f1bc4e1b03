#include "client/slips.h"

#include "client/screen/terminal.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <errno.h>
#include <unistd.h>

/* Of sh and bash, since the pool may have either. */
static const char SHELL_WORDS[] = " . alias bg bind break builtin caller case cd chdir command compgen complete "
                                  "continue coproc declare dirs disown echo enable eval"
                                  " exec exit export false fc fg for function getopts hash help history if jobs kill "
                                  "let local logout mapfile popd printf pushd pwd read"
                                  " readarray readonly return select set shift shopt source test time times trap true "
                                  "type typeset ulimit umask unalias unset until wait while ";

/* What the caller may not look at may still be there for the job's user. */
static bool may_exist(const job_spec *spec, const char *folder, int folder_length, const char *name) {
    const char *start = folder_length ? folder : name;
    char *path = memory_format("%s/%.*s/%s", *start == '/' ? "" : spec->cwd.data, folder_length, folder, name);
    bool may = access(path, F_OK) == 0 || errno == EACCES;
    free(path);
    return may;
}

static bool is_found(const job_spec *spec, const char *name) {
    if (strchr(name, '/')) /* an earlier job may make it */
        return may_exist(spec, "", 0, name) || job_spec_parent_count(spec);
    buffer usual = {0};
    environment_add_defaults(&usual, "", "", "");
    const char *folder =
        environment_get(&spec->env, "PATH") ? environment_get(&spec->env, "PATH") : environment_get(&usual, "PATH");
    bool found = false;
    for (; folder && !found; folder = strchr(folder, ':') ? strchr(folder, ':') + 1 : NULL)
        found = may_exist(spec, folder, (int)strcspn(folder, ":"), name);
    buffer_free(&usual);
    return found;
}

/* The first word of shell text, if that is plainly the name of a program; else NULL. */
static char *first_program(const job_spec *spec) {
    static const char plain[] = LETTERS_AND_DIGITS "_-+./\xc2\xa0";
    const char *text = spec->command.data + strspn(spec->command.data, " \t\n");
    int length = (int)strspn(text, plain);
    while (length && text[length] == '=' && strncmp(text, "PATH=", 5) != 0) { /* past plain assignments */
        text += length + 1 + (int)strspn(text + length + 1, plain);
        if (*text != ' ')
            return NULL;
        text += strspn(text, " ");
        length = (int)strspn(text, plain);
    }
    if (spec->interpreter.data || !length || !strchr(" \t\n;|&", text[length]) ||
        text[length + (int)strspn(text + length, " \t")] == '(')
        return NULL;
    char *spaced = memory_format(" %.*s ", length, text);
    char *exported = memory_format("BASH_FUNC_%.*s%%%%", length, text);
    bool is_the_shells = strstr(SHELL_WORDS, spaced) || environment_get(&spec->env, exported);
    free(spaced);
    free(exported);
    return is_the_shells ? NULL : memory_format("%.*s", length, text);
}

static const char *likely_slip(const job_spec *spec, const char *name) {
    bool has_later_option = false;
    BUFFER_EACH_WORD (word, &spec->argv)
        has_later_option = has_later_option || (word != spec->argv.data && *word == '-');
    if (*text_note_no_break_space(name))
        return text_note_no_break_space(name);
    if (job_spec_parent_count(spec) && !name[strspn(name, "0123456789")])
        return "; if that is a job's id, write the ids as one word, as in --after 1,2";
    if (strpbrk(name, " \t") && has_later_option)
        return "; options go before the command, as in `jobctl submit --name x 'sleep 1'`";
    if (strpbrk(name, " \t"))
        return "; shell text must be the only word, with no -- before it";
    if (strchr(name, '='))
        return "; set a variable with --env";
    return !strchr(name, '/') && may_exist(spec, "", 0, name) ? "; put ./ before one that is in this directory" : "";
}

bool slips_are_visible(const invocation *command) {
    return !option_is_on(command, "cluster");
}

void slips_warn_of_missing_program(const job_spec *spec) {
    static bool has_warned;
    char *name = has_warned ? NULL : spec->argv.data ? memory_string(spec->argv.data) : first_program(spec);
    if (name && *name && !is_found(spec, name)) {
        say("warning: there is no program \"%s\"%s", name, likely_slip(spec, name));
        has_warned = true;
    }
    free(name);
}

void slips_check_changed_program(daemon_link *jobd, int64_t id) {
    json_t *reply = link_try(jobd, json_pack("{sssIsb}", "op", "get", "id", (json_int_t)id, "env", true));
    job_spec spec;
    fields_init(JOB_FIELDS, &spec);
    for (const field *each = JOB_FIELDS; each->name; each++) {
        const json_t *value = json_object_get(json_object_get(reply, "job"), each->name);
        if (value)
            field_parse(each, &spec, value, &(problem){0});
    }
    if (spec.cwd.data && (spec.command.data || spec.argv.data))
        slips_warn_of_missing_program(&spec);
    fields_free(JOB_FIELDS, &spec);
    json_decref(reply);
}
