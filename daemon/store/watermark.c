#include "daemon/store/watermark.h"

#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/store/database.h"
#include "daemon/store/job_rows.h"
#include "proto/base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { FIRST_VERSION_WITH_COMMITS = 3 };

typedef struct {
    watermark mark;
    uint64_t checksum;
} sealed_watermark;

static watermark mark;
static int64_t commits_at_start;
static int file = -1;

static uint64_t checksum_of(const watermark *self) {
    return text_hash((const char *)self, sizeof *self);
}

watermark watermark_read(void) {
    sealed_watermark stored;
    int fd = open(WATERMARK_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (watermark){0};
    bool is_intact = read(fd, &stored, sizeof stored) == sizeof stored && stored.checksum == checksum_of(&stored.mark);
    close(fd);
    return is_intact ? stored.mark : (watermark){0};
}

static void open_file(void) {
    if (file < 0)
        file = open(WATERMARK_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}

void watermark_load(int64_t version) {
    mark = watermark_read();
    commits_at_start = version < FIRST_VERSION_WITH_COMMITS ? 0 : sql_value(sql("SELECT commits FROM history", ""));
    mark.commits = MAX(mark.commits, commits_at_start);
    open_file();
}

int64_t watermark_lost_commits(void) {
    return mark.commits - commits_at_start;
}

bool watermark_has_lost_claims(void) {
    return mark.last_claiming_commit > commits_at_start;
}

void watermark_refuse_loss(void) {
    if (!watermark_lost_commits())
        return;
    char jobs[80] = "no whole job";
    int64_t highest_kept = store_job_highest_id();
    if (mark.highest_id > highest_kept)
        snprintf(jobs, sizeof jobs, "jobs %" PRId64 " to %" PRId64, highest_kept + 1, mark.highest_id);
    log_fatal("%s/" DATABASE_FILE " lacks its last %" PRId64
              " acknowledged commits, which held %s%s: " DATABASE_LOG_FILE
              " is damaged or missing, or the database was replaced by an older one. Nothing has been changed. To go "
              "on without them, run `jobd --state-dir %s --accept-loss`; or put a backup in place with `--restore "
              "FILE`.",
              site.state_folder, watermark_lost_commits(), jobs,
              watermark_has_lost_claims() ? ", and the starts and results of jobs" : "", site.state_folder);
}

void watermark_note_claim(int64_t job) {
    mark.last_claiming_commit = mark.commits + 1;
    mark.highest_claimed_id = MAX(mark.highest_claimed_id, job);
}

void watermark_advance(void) {
    /* In that table's page, which the end of a job writes anyway. */
    sql_run(sql("UPDATE history SET commits = ?", "i", mark.commits + 1));
}

void watermark_save(void) {
    mark.commits++;
    mark.highest_id = store_job_highest_id();
    sealed_watermark sealed = {mark, checksum_of(&mark)};
    open_file();
    ssize_t written = pwrite(file, &sealed, sizeof sealed, 0);
    (void)written; /* it only lags, until the disk has space */
}
