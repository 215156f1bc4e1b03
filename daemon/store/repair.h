/* The two ways on from a state that is damaged or gone. Main thread, with the state folder's lock and no daemon; a
 * failure ends the program with a message. Either gives the state a new identity, and keeps old ids out of use. */
#pragma once

/* Goes on with what the database still holds. Jobs that may have started in the lost part are not started again. */
void repair_accept_loss(void);

/* Checks the backup and puts it in place, with the old state in a folder aside. `before_swap` is called once the backup
 * is known to be good. */
void repair_restore(const char *backup, void (*before_swap)(void));
