#include "daemon/attempts/start_message.h"

#include "daemon/attempts/grant_delivery.h"
#include "daemon/os/containment.h"
#include "daemon/os/site.h"
#include "proto/base/environment.h"

static uint64_t count_words(const buffer *words) {
    uint64_t count = 0;
    BUFFER_EACH_WORD (word, words)
        count++;
    return count;
}

static int64_t limit_value(rlim_t limit) {
    return limit == RLIM_INFINITY ? WIRE_UNLIMITED : (int64_t)limit;
}

static start_request describe(const start_order *order) {
    static const worker_settings inherited = {UNSET, UNSET, UNSET, UNSET, UNSET, UNSET, UNSET};
    static const int64_t kernel_io_classes[] = {[POOL_IO_REALTIME] = 1, [POOL_IO_BEST_EFFORT] = 2, [POOL_IO_IDLE] = 3};
    const worker_settings *settings = order->settings ? order->settings : &inherited;
    const job_spec *spec = order->spec;
    bool switches_user = order->user->uid != account_of_owner()->uid;
    int64_t cpu_ms = settings->cpu_time_limit;
    return (start_request){
        .job = order->job,
        .attempt = order->attempt,
        .slot = (int64_t)order->slot,
        .timeout_ms = value_or(spec->timeout, WIRE_UNLIMITED),
        .kill_grace_ms = spec->kill_grace,
        .output_limit = spec->output_limit,
        .keep_leftovers = spec->leftovers == LEFTOVERS_KEEP,
        .cwd_is_optional = !spec->cwd.data || order->cwd_is_optional,
        .merges_streams = order->merges_streams,
        .uid = switches_user ? order->user->uid : WIRE_INHERIT,
        .gid = order->user->gid,
        .umask = value_or(spec->umask, value_or(settings->umask, site.umask)),
        .nice = settings->nice,
        .io_class = settings->io_class == UNSET ? WIRE_INHERIT : kernel_io_classes[settings->io_class],
        .address_space_limit = settings->memory_limit,
        .cpu_seconds_limit = cpu_ms == UNSET || cpu_ms == UNBOUNDED ? cpu_ms : (cpu_ms + 999) / 1000,
        .open_files_soft_limit = value_or(settings->open_files_limit, limit_value(site.open_files.rlim_cur)),
        .open_files_hard_limit = value_or(settings->open_files_limit, limit_value(site.open_files.rlim_max)),
        .group_count = switches_user ? order->user->group_count : 0,
        .input_size = spec->input.size,
    };
}

static void add_extras(const start_order *order, buffer *out) {
    start_extras extras = {.job_slot = order->job_slot,
                           .allowance_slot = order->allowance_slot,
                           .echoes_output = order->echoes_output,
                           .has_open_files_limit = order->settings && order->settings->open_files_limit != UNSET};
    bool has_limits =
        order->settings && grant_delivery_set_limits(&extras, order->limits ? order->limits : order->granted,
                                                     order->settings->process_limit);
    char *cgroup = has_limits ? containment_folder_of(order->job, order->attempt) : NULL;
    buffer_add_word(out, cgroup ? cgroup : "");
    buffer_add_word(out, order->granted ? order->granted : "");
    buffer_add_word(out, order->pam_service ? order->pam_service : "");
    buffer_add_word(out, order->user->name);
    buffer_add_word(out, order->spec->env_file.data ? order->spec->env_file.data : "");
    buffer_add(out, &extras, sizeof extras);
    free(cgroup);
}

void start_message_build(const start_order *order, buffer *out) {
    const job_spec *spec = order->spec;
    const account *user = order->user;
    buffer defaults = {0};
    buffer with_own = {0};
    buffer variables = {0};
    buffer arguments = {0};
    environment_add_defaults(&defaults, user->name, user->home, user->shell);
    environment_merge(&with_own, &defaults, &spec->env);
    environment_merge(&variables, &with_own, order->variables);
    job_spec_add_program(spec, &arguments);

    start_request request = describe(order);
    request.argument_count = count_words(&arguments);
    request.variable_count = count_words(&variables);
    buffer_add(out, &request, sizeof request);
    buffer_add(out, user->groups, request.group_count * sizeof(gid_t));
    buffer_add_word(out, order->output_prefix);
    buffer_add_word(out, spec->cwd.data ? spec->cwd.data : user->home);
    buffer_add(out, arguments.data, arguments.size);
    buffer_add(out, variables.data, variables.size);
    add_extras(order, out);
    buffer_add(out, spec->input.data, spec->input.size);
    buffer_free(&defaults);
    buffer_free(&with_own);
    buffer_free(&variables);
    buffer_free(&arguments);
}
