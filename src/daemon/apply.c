/* Putting settings in force, at the start and at each reload. */
#include "daemon/daemon.h"
#include "files/compress/compress.h"
#include "observe/guard.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

int apply_check_sockets(const struct sockets *sockets, const struct generation *generation,
                        struct error *error)
{
    if (!generation->tls && sockets_have(sockets, ENDPOINT_HTTPS))
        return error_set(error, -EINVAL, "the HTTPS listener needs tls-cert and tls-key");
    for (size_t i = 0; !generation->admin_token.data && i < sockets->count; i++) {
        const struct endpoint *endpoint = &sockets->all[i].endpoint;
        if (endpoint->kind == ENDPOINT_ADMIN && !guard_is_local(&endpoint->address))
            return error_set(
                error, -EINVAL,
                "admin: other hosts can reach this address, so it needs admin-token-file");
    }
    return 0;
}

struct scenario_settings apply_scenario_settings(const struct config *config)
{
    return (struct scenario_settings){config->allow_scenarios, config->first_root,
                                      (uint32_t)config->scenario_limit_ms};
}

static void publish_limits(struct daemon *daemon, const struct generation *generation)
{
    const struct config *config = generation->config;
    uint64_t room = capacity_connections(&daemon->capacity);
    if (config->max_connections > room)
        log_line(LOG_WARNING,
                 "max-connections is lowered to %" PRIu64 ", to fit the limit of %" PRIu64
                 " open files (ulimit -n, LimitNOFILE=)",
                 room, daemon->capacity.descriptors);
    counter_set(&daemon->figures.max_connections,
                config->max_connections ? MIN(config->max_connections, room) : room);
    compress_configure(
        &(struct compress_limits){.memory = capacity_cache_size(&daemon->capacity, config) / 2,
                                  .cpus = (double)daemon->capacity.millicpus / MILLICPUS_PER_CPU,
                                  .has_quota = daemon->capacity.has_quota});
    ph_admin_set_limits(daemon->admin, (uint32_t)config->stall_threshold_ms,
                        (uint32_t)config->unhealthy_ms);
}

static int configure_admin(struct daemon *daemon, const struct generation *generation)
{
    struct scenario_settings scenarios = apply_scenario_settings(generation->config);
    int err = admin_set_token(daemon->admin, generation->admin_token.data);
    return err ? err : scenario_configure(daemon->scenarios, &scenarios);
}

int apply_generation(struct daemon *daemon, const struct generation *generation,
                     struct error *error)
{
    if (apply_check_sockets(&daemon->sockets, generation, error))
        return -EINVAL;
    if (generation->config->sites && sockets_https_port(&daemon->sockets))
        sites_set_https_port(generation->config->sites, sockets_https_port(&daemon->sockets));
    int err = configure_admin(daemon, generation);
    if (!err)
        err = workers_configure(daemon->workers, generation);
    if (!err) {
        publish_limits(daemon, generation);
        return 0;
    }
    configure_admin(daemon, &daemon->current);
    return error_set(error, err, "cannot apply the settings: %s", strerror(-err));
}
