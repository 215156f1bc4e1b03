/* jobctl: the daemon's command line. */
#include "client/completion.h"
#include "client/help.h"
#include "client/link.h"
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "proto/version.h"

#include <errno.h>

static int run(invocation *command, char **arguments, bool asks_for_help) {
    char **rest = options_parse(command, arguments);
    command->verb = *rest ? verbs_find(command, &rest) : NULL;
    command->has_separator = false;
    options_parse(command, rest);
    asks_for_help = asks_for_help || option_is_on(command, "help");

    int status = asks_for_help ? 0 : EXIT_USAGE;
    if (!command->verb) {
        help_print_verbs(asks_for_help ? stdout : stderr, command->typed_name ? command->typed_name : "");
    } else if (asks_for_help) {
        help_print_verb(command->verb);
    } else {
        link_choose_daemon(command);
        status = command->verb->run(command);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write to standard output: %m");
    return status;
}

int main(int argc, char **argv) {
    static invocation command;
    json_object_seed(1); /* it reads nobody's keys but its user's, and a random seed costs three system calls */
    if (strcmp(program_invocation_short_name, "crontab") == 0) {
        argv[0] = "crontab"; /* as the verb */
        command.is_for_system = true;
        return run(&command, argv, false);
    }
    if (argc > 1 && (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0))
        return puts("jobctl " JOBD_VERSION) < 0;
    if (argc > 2 && strcmp(argv[1], "--complete") == 0)
        return completion_print(argv + 2, (size_t)argc - 2);
    bool asks_for_help = argc > 1 && strcmp(argv[1], "help") == 0;
    return run(&command, argv + 1 + asks_for_help, asks_for_help);
}
