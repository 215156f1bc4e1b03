#include "daemon/attempts/grant_delivery.h"

#include "daemon/os/containment.h"
#include "proto/base/environment.h"
#include "proto/needs.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

enum { HEAVIEST_CPU_WEIGHT = 10000 };

static void set_variable(buffer *environment, const char *name, const need *granted) {
    buffer assignment = {0};
    buffer_format(&assignment, "%s=%s", name, granted->devices ? "" : needs_format_number(granted->amount).text);
    size_t first = assignment.size;
    NEEDS_EACH_DEVICE (device, *granted)
        buffer_format(&assignment, "%s%s", assignment.size > first ? "," : "", device.name);
    environment_set(environment, assignment.data);
    buffer_free(&assignment);
}

void grant_delivery_set_variables(buffer *environment, const char *granted, int64_t slot) {
    char text[sizeof "JOBD_RESOURCE_" + LONGEST_RESOURCE_NAME];
    snprintf(text, sizeof text, "JOBD_SLOT=%" PRId64, slot);
    environment_set(environment, text);
    NEEDS_EACH (each, granted) {
        snprintf(text, sizeof text, "JOBD_RESOURCE_%s", each.name);
        for (char *letter = text; *letter; letter++)
            *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
        set_variable(environment, text, &each);
        if (strcmp(each.name, GPUS) != 0)
            continue;
        set_variable(environment, "CUDA_VISIBLE_DEVICES", &each);
        /* Else CUDA numbers them fastest first, and not as nvidia-smi does. */
        environment_set(environment, "CUDA_DEVICE_ORDER=PCI_BUS_ID");
    }
}

bool grant_delivery_set_limits(start_extras *extras, const char *granted, int64_t process_limit) {
    if (containment_why_not())
        return false;
    extras->memory_limit = value_or(needs_amount(granted, MEMORY), 0) / WHOLE;
    /* One CPU comes to 100, which is the weight of any other cgroup. */
    int64_t weight = containment_has("cpu") ? value_or(needs_amount(granted, CPUS), 0) : 0;
    extras->cpu_weight = MIN(weight, HEAVIEST_CPU_WEIGHT);
    extras->process_limit = containment_has("pids") && process_limit != UNBOUNDED ? value_or(process_limit, 0) : 0;
    return extras->memory_limit || extras->cpu_weight || extras->process_limit;
}
