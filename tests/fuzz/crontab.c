/* Crontabs, of a user and of the system. */
#include "conf/crontab.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    crontab parsed = crontab_parse("file", (const char *)data, size, (crontab_kind)(size % 3));
    for (size_t i = 0; i < json_array_size(parsed.entries); i++)
        require(json_object_get(json_array_get(parsed.entries, i), "command"));
    crontab_free(&parsed);
    return 0;
}
