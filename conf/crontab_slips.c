#include "conf/crontab_slips.h"

#include "conf/cron_mail.h"
#include "proto/base/shell_text.h"

#include <ctype.h>

static bool expects_expansion(const char *value) {
    for (const char *dollar = value; (dollar = strchr(dollar, '$')); dollar++)
        if (isupper((unsigned char)dollar[1]) || dollar[1] == '{' || dollar[1] == '(')
            return true;
    return strncmp(value, "~/", 2) == 0 || strstr(value, ":~/");
}

const char *crontab_slip_in_setting(const char *name, const char *value, const char *written) {
    const char *mail_fault = cron_mail_find_fault(name, value);
    if (mail_fault)
        return mail_fault;
    if (expects_expansion(value))
        return "nothing in a setting is expanded, so $ and ~ stay as they are; write the value out";
    if (*written != '"' && *written != '\'' && (strstr(value, " #") || strstr(value, "\t#")))
        return "the comment becomes part of the value; put it on a line of its own";
    if (strcasecmp(name, "MAILTO") == 0 && strcmp(name, "MAILTO") != 0)
        return "only MAILTO, in capitals, says where mail goes";
    return NULL;
}

static const char *last_word(const char *command) {
    const char *word = command + strlen(command);
    while (word > command && !isblank((unsigned char)word[-1]))
        word--;
    return word;
}

/* As in `date +%F`, `stat -c %s`, `grep 90% FILE`, a URL, or with quotes or brackets left open. */
static bool is_cut_by_accident(const char *command, const char *input, const shell_findings *found) {
    const char *word = last_word(command);
    return !found->ends_in_comment &&
           (found->is_unfinished || !*input || isblank((unsigned char)*input) || !*word || *word == '+' ||
            isdigit((unsigned char)word[strlen(word) - 1]) || strstr(word, "://"));
}

const char *crontab_slip_in_job(const char *user, const char *command, const char *input, const char *shell) {
    shell_findings found = shell_text_examine(command);
    size_t first_length = strcspn(command, " \t");
    if (user && strchr(user, '/'))
        return "a user must stand between the time and the command, so this line will not run";
    if (strspn(command, "0123456789*?,/-") >= first_length)
        return "the command starts with what looks like a sixth field; a time has only five";
    if (input && is_cut_by_accident(command, input, &found))
        return "the command ends at the first %, and the rest becomes its input; write \\% for a percent sign";
    if (!shell_is_posix(shell))
        return NULL;
    if (found.has_bash_redirection && shell_misreads_bash_redirection(shell))
        return "this shell reads `&>` as `&` and then `>`; write `>FILE 2>&1`, or set SHELL=/bin/bash";
    if (strcmp(last_word(command), "\\") == 0)
        return "a line cannot be continued with a backslash; join it with the next";
    if (found.is_unfinished)
        return "a quote or a bracket is still open at the end of the command";
    return NULL;
}
