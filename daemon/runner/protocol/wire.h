/* What the daemon and a runner say to each other, over a stream socket. A runner may be older than the daemon that
 * adopts it, so every message carries the version. The functions block, and keep no state.
 *
 * Messages grow without a new version: a reader passes over types and trailing bytes that it does not know, and takes
 * what is missing for zero. A start grows in its start_extras. Runners of
 * release 1 hang up on more than four bytes while they run a job, so an adopted one gets no longer message unless its
 * greeting has grown to say that it can read it. */
#pragma once

#include "daemon/runner/protocol/journal.h"
#include "proto/base/units.h"

enum { WIRE_VERSION = 1 };

/* The descriptors that a runner is started with. Its argument is the path at which a later daemon finds it; a runner
 * with no argument has no journal, and is never adopted. */
enum { RUNNER_CONTROL_FD = 3, RUNNER_JOURNAL_FD = 4 };

typedef enum {
    /* From the runner. */
    MESSAGE_GREETING = 1, /* its journal; sent on each connection, once every earlier one has been read to its end */
    MESSAGE_OUTPUT,       /* the length of each stream */
    MESSAGE_RESULT,       /* a journal_record */
    /* From the daemon. */
    MESSAGE_START,         /* a start_request, then its variable parts */
    MESSAGE_CANCEL,        /* nothing; ignored between jobs, like the next */
    MESSAGE_SIGNAL,        /* an int32_t */
    MESSAGE_EARLY_SIGNALS, /* a signal_set, just before a start: the job gets them before it can do anything */
    MESSAGE_FREEZE,        /* an int32_t: whether the job is to be frozen; for one whose record has RECORD_CAN_FREEZE */
    /* From the runner, for a start with `echoes_output`: the next bytes of the stream. */
    MESSAGE_STDOUT,
    MESSAGE_STDERR,
} message_type;

typedef uint64_t signal_set;
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

typedef struct {
    uint16_t version;
    uint16_t type;
    uint32_t size; /* of what follows */
} message_header;

/* So that settings are passed on as they are. */
#define WIRE_INHERIT UNSET
#define WIRE_UNLIMITED UNBOUNDED

typedef struct {
    int64_t job;
    int64_t attempt;
    int64_t slot;
    int64_t timeout_ms;
    int64_t kill_grace_ms;
    int64_t output_limit;
    int64_t keep_leftovers;
    int64_t cwd_is_optional;
    int64_t merges_streams;
    int64_t uid; /* with gid and groups; WIRE_INHERIT to stay the runner's user */
    int64_t gid;
    int64_t umask;
    int64_t nice;
    int64_t io_class; /* the kernel's number */
    int64_t address_space_limit;
    int64_t cpu_seconds_limit;
    int64_t open_files_soft_limit;
    int64_t open_files_hard_limit;
    /* These follow, in this order: gid_t values; NUL-terminated words; start_extras; the input. The words are the
     * output's path without its suffix, the directory, the arguments and the variables. */
    uint64_t group_count;
    uint64_t argument_count;
    uint64_t variable_count;
    uint64_t input_size;
} start_request;

/* Five words come before it: the folder of the job's cgroup, its grant, its PAM service, its user's name and its
 * envFile. Each may be empty, and 0 is no limit. */
typedef struct {
    int64_t job_slot;
    int64_t memory_limit;
    int64_t cpu_weight;
    int64_t process_limit;
    int64_t allowance_slot;
    int64_t has_open_files_limit; /* of its pool, and not the one that the daemon was started with */
    int64_t echoes_output;
} start_extras;

bool wire_send(int fd, message_type type, const void *payload, size_t size);

/* For small messages to a peer that may not be reading: false in place of blocking. */
bool wire_try_send(int fd, message_type type, const void *payload, size_t size);

/* These are false at the end of the stream. The second reads all that follows the header, and keeps `size` bytes. */
bool wire_read(int fd, void *out, size_t size);
bool wire_read_payload(int fd, const message_header *header, void *out, size_t size);
