#include "daemon/os/temporary_folder.h"

#include "daemon/os/site.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Root can pass through it even where it lacks the capability to ignore modes. */
enum { FOLDER_MODE = 0711, MOST_OPEN_FOLDERS = 8 };

static char *folder;

static bool make_own(const char *path) {
    struct stat status;
    mkdir(path, 0700);
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           chmod(path, FOLDER_MODE) == 0;
}

const char *temporary_folder_open(void) {
    unsigned hash = (unsigned)text_hash(site.crontab_path, strlen(site.crontab_path));
    for (size_t i = 0; paths_temporary_folder(i); i++) {
        folder = memory_format("%s/" CRONTAB_FOLDER_PREFIX "%u.%08x", paths_temporary_folder(i), geteuid(), hash);
        if (make_own(folder))
            return folder;
        free(folder);
    }
    return folder = NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

void temporary_folder_remove(void) {
    if (folder)
        nftw(folder, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
