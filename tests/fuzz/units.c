/* Durations, sizes and times. */
#include "proto/base/units.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer text = text_of(data, size);
    int64_t value;
    int64_t again;
    if (units_parse_duration(text.data, &value))
        require(value >= 0 && value <= LONGEST_DURATION_MS &&
                units_parse_duration(units_format_duration(value).text, &again));
    if (units_parse_size(text.data, &value))
        require(value >= 0 && value <= LARGEST_SIZE && units_parse_size(units_format_size(value).text, &again));
    if (units_parse_time(text.data, &value))
        require(units_parse_time(units_format_time(value).text, &again) && again == value);
    if (units_parse_integer(text.data, &value))
        require(value != UNSET && value != UNBOUNDED);
    buffer_free(&text);
    return 0;
}
