/* Writes the moment of its start, on the monotonic clock, to the file that it is given. */
#include <stdio.h>
#include <time.h>

int main(int argc, char **argv) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    FILE *out = argc == 2 ? fopen(argv[1], "w") : NULL;
    return !out || fprintf(out, "%lld.%09ld\n", (long long)now.tv_sec, now.tv_nsec) < 0 || fclose(out);
}
