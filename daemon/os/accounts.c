#include "daemon/os/accounts.h"

#include "proto/base/id_tree.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

typedef struct {
    int64_t uid;
    char *name;
} plain_id;

static void *plain_ids;

void account_keep_plain_id(uid_t uid, const char *name) {
    plain_id *kept = memory_zeroed(sizeof *kept);
    *kept = (plain_id){uid, memory_string(name)};
    id_tree_add(&plain_ids, kept);
}

static int64_t id_of(uid_t uid, const char *name) {
    const plain_id *kept = id_tree_find(&plain_ids, uid);
    if (uid == geteuid() || (kept && strcmp(kept->name, name) == 0))
        return uid;
    return (int64_t)(text_hash(name, strlen(name)) % INT32_MAX + 1) << 32 | uid;
}

int64_t account_id_without_name(uid_t uid) {
    return id_of(uid, "");
}

static account_status look_up(const char *name, uid_t uid, account *out) {
    char strings[16384];
    struct passwd entry;
    struct passwd *found = NULL;
    int failure = name ? getpwnam_r(name, &entry, strings, sizeof strings, &found)
                       : getpwuid_r(uid, &entry, strings, sizeof strings, &found);
    *out = (account){0};
    /* glibc gives 0 for a user that does not exist, and ENOENT for a directory that is down. */
    if (!found)
        return failure && failure != ERANGE ? ACCOUNT_TRY_LATER : ACCOUNT_UNKNOWN;
    *out = (account){.id = id_of(entry.pw_uid, entry.pw_name),
                     .uid = entry.pw_uid,
                     .gid = entry.pw_gid,
                     .name = memory_string(entry.pw_name),
                     .home = memory_string(entry.pw_dir),
                     .shell = memory_string(*entry.pw_shell ? entry.pw_shell : "/bin/sh")};
    int count = 32;
    do {
        out->groups = memory_resize(out->groups, (size_t)count, sizeof *out->groups);
        errno = 0;
    } while (getgrouplist(entry.pw_name, entry.pw_gid, out->groups, &count) < 0);
    out->group_count = (size_t)count;
    /* getgrouplist reports no failure: without a descriptor it just finds fewer groups. */
    if (errno != EMFILE && errno != ENFILE)
        return ACCOUNT_FOUND;
    account_free(out);
    return ACCOUNT_TRY_LATER;
}

account_status account_find(uid_t uid, account *out) {
    return look_up(NULL, uid, out);
}

account_status account_find_named(const char *name, account *out) {
    account_status status = look_up(name, 0, out);
    int64_t number;
    if (status != ACCOUNT_FOUND && units_parse_integer(name, &number) && number >= 0 && number < UINT32_MAX)
        return account_find((uid_t)number, out);
    return status;
}

bool account_resolve(uid_t caller, buffer *user, int64_t *id, problem *why) {
    const account *owner = account_of_owner();
    bool is_owner = user->data ? strcmp(user->data, owner->name) == 0 : caller == owner->uid;
    account found = {0};
    account_status status = is_owner     ? ACCOUNT_FOUND
                            : user->data ? account_find_named(user->data, &found)
                                         : account_find(caller, &found);
    const account *chosen = is_owner ? owner : &found;
    bool is_allowed = caller == 0 || (status == ACCOUNT_FOUND && chosen->uid == caller);
    if (status == ACCOUNT_TRY_LATER)
        return FAIL(why, PROBLEM_REJECTED, "the user database cannot be read just now; try again");
    if (status == ACCOUNT_FOUND && is_allowed) {
        *id = chosen->id;
        buffer_truncate(user, 0);
        buffer_add_text(user, chosen->name);
    } else if (is_allowed) {
        problem_set(why, PROBLEM_NOT_FOUND, "user: there is no user %s", user->data);
    } else {
        problem_set(why, PROBLEM_DENIED,
                    user->data ? "only root may run a job as another user"
                               : "your uid has no entry in the user database");
    }
    account_free(&found);
    return status == ACCOUNT_FOUND && is_allowed;
}

void account_free(account *self) {
    free(self->name);
    free(self->home);
    free(self->shell);
    free(self->groups);
    *self = (account){0};
}

const account *account_of_owner(void) {
    static account owner;
    if (!owner.name && account_find(geteuid(), &owner) != ACCOUNT_FOUND) {
        const char *home = getenv("HOME");
        owner = (account){.id = geteuid(),
                          .uid = geteuid(),
                          .gid = getegid(),
                          .name = memory_format("%u", geteuid()),
                          .home = memory_string(home ? home : "/"),
                          .shell = memory_string("/bin/sh")};
    }
    return &owner;
}

bool account_is_owner(int64_t id) {
    return id == account_of_owner()->id;
}
