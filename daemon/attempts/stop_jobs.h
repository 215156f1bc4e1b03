/* Stops the running jobs when no daemon will come to adopt them: at poweroff, and when a container ends. Each gets
 * TERM, and KILL after its killGrace. Its result stays in its runner's journal, where the next daemon finds it. It
 * needs neither the database nor the config, so that a fault in those cannot cost a job its grace. */
#pragma once

/* Main thread, with the state folder's lock, once no job is being started. Returns when the results are on disk,
 * and ends the program if it could not stop them all. */
void stop_jobs_and_wait(void);
