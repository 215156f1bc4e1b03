/* The two ways on from a state that is damaged or gone. Main thread, with the state folder's lock and no daemon; a
 * failure ends the program with a message. Either gives the state a new identity, and keeps old ids out of use. */
#pragma once

#include <stdint.h>

/* Goes on with what the database still holds. `doubt_jobs` sees to it that no job which has a claim, or may have got
 * one up to this id, starts again unasked. It returns how many those are. */
void repair_accept_loss(int64_t (*doubt_jobs)(int64_t highest_id));

/* Checks the backup and puts it in place, with the old state in a folder aside. `before_swap` is called once the backup
 * is known to be good. */
void repair_restore(const char *backup, void (*before_swap)(void));
