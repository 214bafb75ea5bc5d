#include "base/format.h"
#include "daemon/daemon.h"

#include <sys/param.h>

#define RELOADS "phased_reloads_total"
#define MAX_CONNECTIONS "phased_max_connections"
#define EXPIRY "phased_tls_certificate_expiry_timestamp_seconds"

static void write_sample(struct buffer *out, const char *prefix, uint64_t value)
{
    format_count(out, prefix, value);
    format_text(out, "\n");
}

/* Several sites may name one file, and Prometheus refuses a repeated series. */
static bool is_listed_earlier(const struct config *config, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(config->certificates[i].chain_file, config->certificates[index].chain_file) == 0)
            return true;
    return false;
}

static void write_expiries(struct buffer *out, const struct generation *generation)
{
    const struct config *config = generation->config;
    format_family(out, EXPIRY, "gauge", "When the certificate in each file expires.");
    for (size_t i = 0; i < config->chain_count; i++) {
        if (is_listed_earlier(config, i))
            continue;
        format_string(out, EXPIRY "{file=", config->certificates[i].chain_file);
        write_sample(out, "} ", (uint64_t)MAX(0, tls_context_expiry(generation->tls, i)));
    }
}

void daemon_write_metrics(struct buffer *out, void *arg)
{
    struct daemon *daemon = arg;
    const struct daemon_figures *figures = &daemon->figures;
    format_family(out, RELOADS, "counter", "Reloads of the config and certificates.");
    write_sample(out, RELOADS "{result=\"done\"} ", counter_get(&figures->reloads_done));
    write_sample(out, RELOADS "{result=\"failed\"} ", counter_get(&figures->reloads_failed));
    format_family(out, MAX_CONNECTIONS, "gauge",
                  "The limit on connections, for the whole process.");
    write_sample(out, MAX_CONNECTIONS " ", counter_get(&figures->max_connections));
    pthread_mutex_lock(&daemon->current_lock);
    if (daemon->current.tls)
        write_expiries(out, &daemon->current);
    pthread_mutex_unlock(&daemon->current_lock);
}
