/* Named places where a test can freeze the daemon or a runner, and then kill it. Only test builds contain them. */
#pragma once

#ifdef JOBD_TEST_BUILD
/* With JOBD_CRASH_AT=NAME, the first process to pass NAME while the file "crash.armed" lies in the state folder renames
 * that to "crash.PID" and stops. */
void crash_point(const char *name);
#define CRASH_POINT(name) crash_point(name)
#else
#define CRASH_POINT(name) ((void)0)
#endif
