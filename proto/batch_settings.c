#include "proto/batch_settings.h"

const field BATCH_FIELDS[] = {BATCH_FIELD_ROWS(0), {0}};

bool batch_settings_are_set(const batch_settings *self) {
    return self->max_running != UNSET || self->start_interval != UNSET || self->fail_fast != UNSET;
}
