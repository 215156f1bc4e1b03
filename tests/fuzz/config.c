/* jobd.conf. */
#include "conf/config.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    problem why;
    config *parsed = config_parse("file", (const char *)data, size, &why);
    require(parsed || strncmp(why.message, "file:", 5) == 0);
    config_free(parsed);
    return 0;
}
