#include "daemon/attempts/short_output.h"

#include "daemon/store/short_outputs.h"

#include <sys/param.h>

static bool may_be_short(int64_t length) {
    return length > 0 && length <= LONGEST_SHORT_OUTPUT;
}

void short_output_store(const side_place *place, attempt_result *result) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int64_t length = result->length[stream];
        if (!may_be_short(length))
            continue;
        buffer data = {0};
        output_read_beside_journal(place, stream, &data);
        if ((int64_t)data.size == length)
            store_short_output_add(place->job, place->attempt, stream, &data);
        else if (output_file_size(place->job, place->attempt, stream) < 0)
            result->output_lost = true;
        buffer_free(&data);
    }
}

void short_output_load(output_query *query, const side_place *place) {
    buffer data = {0};
    if (query->length == UNSET)
        output_read_beside_journal(place, query->stream, &data);
    else if (may_be_short(query->length))
        store_short_output_load(query->job, query->attempt, query->stream, &data);
    query->short_stream.size = MIN(data.size, sizeof query->short_stream.data);
    if (data.size)
        memcpy(query->short_stream.data, data.data, query->short_stream.size);
    buffer_free(&data);
}

bool short_output_or_file_is_missing(int64_t job, int64_t attempt, const int64_t lengths[STREAM_COUNT]) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        output_query query = {.job = job, .attempt = attempt, .stream = stream, .length = lengths[stream]};
        if (lengths[stream] <= 0)
            continue;
        short_output_load(&query, NULL);
        if (!query.short_stream.size && output_file_size(job, attempt, stream) < lengths[stream])
            return true;
    }
    return false;
}
