#include "conf/crontab_file.h"

#include <string.h>

const char *crontab_file_name_fault(const char *name) {
    return name[strspn(name, CRONTAB_NAME_LETTERS)] ? "its name may hold only letters, digits, _ and -" : NULL;
}

const char *crontab_file_fault(const struct stat *link, const struct stat *file, uid_t owner, bool is_in_spool) {
    if (S_ISLNK(link->st_mode) && (is_in_spool || (link->st_uid != 0 && link->st_uid != owner)))
        return is_in_spool ? "it is a symbolic link" : "it is a symbolic link that root does not own";
    if (!S_ISREG(file->st_mode))
        return "it is not a regular file";
    if (file->st_uid != 0 && file->st_uid != owner)
        return "it has the wrong owner";
    if (is_in_spool ? (file->st_mode & 07777) != 0600 : (file->st_mode & 022) != 0)
        return is_in_spool ? "its mode is not 0600" : "its group or others may write to it";
    return file->st_nlink == 1 ? NULL : "it has more than one hard link";
}
