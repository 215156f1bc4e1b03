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
        /* Only seven fields have seconds, and years that may all have passed. */
        require(due == INT64_MIN ? expression.warning || expression.is_reboot || expression.has_years
                                 : due > after && (expression.has_years || due % 60 == 0));
    }
    buffer_free(&text);
    return 0;
}
