/* Cron expressions, and the search for their next time. */
#include "conf/calendar/cron_clock.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer text = text_of(data, size);
    cron_expression expression;
    problem why;
    if (cron_expression_parse(text.data, size, &expression, &why)) {
        int64_t after = 1806190000 + (int64_t)size * 999983;
        int64_t due = cron_clock_next(&expression, "UTC", after);
        require(due == INT64_MIN ? expression.warning || expression.is_reboot : due > after && due % 60 == 0);
    }
    buffer_free(&text);
    return 0;
}
