#include "daemon/runner/protocol/allowance.h"

#include <stddef.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

allowance *allowance_map(int fd) {
    size_t size = ALLOWANCE_SLOTS * sizeof(allowance);
    void *table =
        ftruncate(fd, (off_t)size) < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return table == MAP_FAILED ? NULL : table;
}

int64_t allowance_take(allowance *self, int64_t wanted) {
    int64_t excess = (self->taken += wanted) - self->allowed;
    int64_t returned = MIN(MAX(excess, 0), wanted);
    self->taken -= returned;
    return wanted - returned;
}
