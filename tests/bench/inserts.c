/* The limit for queueing: synced SQLite inserts of a small row, 1,000 a transaction. usage: inserts FILE COUNT */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    sqlite3 *database;
    sqlite3_stmt *insert;
    if (argc != 3 || sqlite3_open(argv[1], &database) ||
        sqlite3_exec(database,
                     "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                     "CREATE TABLE jobs(id INTEGER PRIMARY KEY, state INTEGER, command TEXT)",
                     NULL, NULL, NULL) ||
        sqlite3_prepare_v2(database, "INSERT INTO jobs(state, command) VALUES(1, ?)", -1, &insert, NULL))
        return 2;
    for (long done = 0, count = strtol(argv[2], NULL, 10); done < count; done++) {
        char command[32];
        snprintf(command, sizeof command, "true %ld", done);
        sqlite3_bind_text(insert, 1, command, -1, SQLITE_STATIC);
        if ((done % 1000 == 0 && sqlite3_exec(database, "BEGIN", NULL, NULL, NULL)) ||
            sqlite3_step(insert) != SQLITE_DONE || sqlite3_reset(insert) ||
            (done % 1000 == 999 && sqlite3_exec(database, "COMMIT", NULL, NULL, NULL)))
            return 1;
    }
    sqlite3_finalize(insert);
    return sqlite3_close(database);
}
