#include "client/batch/template.h"
#include "proto/base/memory.h"
#include "tests/unit/suites.h"

static const column_set TWO_COLUMNS = {2, {"it's\0b", sizeof "it's\0b", 0}};

static const struct {
    const char *text;
    bool is_safe;
} SHELL_TEXTS[] = {
    {"gzip <{1} >{1.}.gz", true},
    {"echo --to={} x{} >f {} 2>&1 {}; v=$(basename {}) w={1}; diff <(cat {}) f", true},
    {"v={}; true", false},
    {"v=\"a b\"{.} true", false},
    {"v=$(id -u){} true", false},
    {"echo > {}", false},
    {"<in/{} cat", false},
    {"cat >", false},
    {"echo \"a\" 'b' {} \"c\"", true},
    {"echo it\\'s {}", true},
    {"echo $(basename {}) ${HOME} $((1 + 2)) {/}", true},
    {"# it's a note\n(cat {})", true},
    {"echo a#b {}", true},
    {"wc -l", true},
    {"echo {it's} {b/.} {2//} {-1}", true},
    {"echo '{#}' \"{#} {%}\" $(({%} - 1)) ${#} ${1} \"${b}\"", true},
    {"echo '{%}'", false},
    {"echo \"{b}\"", false},
    {"echo {#} '{2}'", false},
    {"echo {3}", false},
    {"echo \"{}\"", false},
    {"echo '{}'", false},
    {"echo \"a\\\" {}\"", false},
    {"echo \"$(basename {})\"", false},
    {"echo `cat {}`", false},
    {"echo \\{}", false},
    {"echo ${}", false},
    {"echo ${x:-{}}", false},
    {"echo $(({} + 1))", false},
    {"echo $'a\\' {} '", false},
    {"cat <<E\n{}\nE", false},
    {"true # {}", false},
    {"true # note", false},
    {"echo 'open", false},
    {"true;", false},
};

START_TEST(a_placeholder_is_allowed_only_where_quoting_protects_it) {
    template read = {0};
    problem why;
    ck_assert_msg(template_from_shell_text(&read, SHELL_TEXTS[_i].text, &TWO_COLUMNS, true, &why) ==
                      SHELL_TEXTS[_i].is_safe,
                  "%s", SHELL_TEXTS[_i].text);
    template_free(&read);
}
END_TEST

static const struct {
    char *words[7];
    bool is_safe;
} COMMANDS[] = {
    {{"sh", "-c", "cat \"$1\"", "sh", "{}"}, true},
    {{"sh", "script", "-c", "{}"}, true},
    {{"sh", "{}"}, true},
    {{"sh", "-c", "cat ${1} >{#}", "sh", "{2}"}, true},
    {{"sh", "-c", "echo {#} {b}"}, false},
    {{"echo", "{%}"}, false},
    {{"grep", "-c", "{}"}, true},
    {{"sh", "-c", "cat {}"}, false},
    {{"sh", "-c"}, false},
    {{"/bin/bash", "-o", "pipefail", "-ec", "cat {.}"}, false},
    {{"nice", "bash", "-c", "--", "cat {}"}, false},
};

START_TEST(a_placeholder_in_a_shells_script_is_refused) {
    size_t count = 0;
    while (COMMANDS[_i].words[count])
        count++;
    template read = {0};
    problem why;
    ck_assert(template_from_words(&read, COMMANDS[_i].words, count, &TWO_COLUMNS, true, &why) == COMMANDS[_i].is_safe);
    template_free(&read);
}
END_TEST

void add_template_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_placeholder_is_allowed_only_where_quoting_protects_it, 0, COUNT_OF(SHELL_TEXTS));
    tcase_add_loop_test(tests, a_placeholder_in_a_shells_script_is_refused, 0, COUNT_OF(COMMANDS));
}
