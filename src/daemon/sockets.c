#include "daemon/sockets.h"

#include "base/clock.h"
#include "daemon/notify.h"
#include "net/listener.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <xxhash.h>

#define STORE_PREFIX "stored-"
#define REMOVAL_PATIENCE_US (5 * NS_PER_S / NS_PER_US)

/* What systemd passed: descriptor SD_LISTEN_FDS_START + i has names[i], until it is taken. */
struct passed {
    char **names;
    int count;
};

static const struct {
    const char *name;
    enum endpoint_kind kind;
    bool proxy_protocol;
} roles[] = {{"http", ENDPOINT_HTTP, false},      {"https", ENDPOINT_HTTPS, false},
             {"http-proxy", ENDPOINT_HTTP, true}, {"https-proxy", ENDPOINT_HTTPS, true},
             {"admin", ENDPOINT_ADMIN, false},    {"unknown", ENDPOINT_HTTP, false}};

static int take(struct passed *passed, int index)
{
    free(passed->names[index]);
    passed->names[index] = NULL;
    return SD_LISTEN_FDS_START + index;
}

static bool is_stored(const char *name)
{
    return span_starts_with(span_of(name), SPAN(STORE_PREFIX));
}

static struct bound_socket *add_socket(struct sockets *sockets, struct endpoint endpoint,
                                       struct error *error)
{
    if (sockets->count == ENDPOINTS_MAX) {
        error_set(error, 0, "more than %d listeners", ENDPOINTS_MAX);
        return NULL;
    }
    sockets->all[sockets->count] = (struct bound_socket){.endpoint = endpoint, .fd = -1};
    return &sockets->all[sockets->count++];
}

static int find_role(const char *name, struct endpoint *endpoint, struct error *error)
{
    /* A socket with no FileDescriptorName= is named after its unit. */
    const char *suffix = strrchr(name, '.');
    const char *role = suffix && strcmp(suffix, ".socket") == 0 ? "http" : name;
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (strcmp(role, roles[i].name) == 0) {
            *endpoint =
                (struct endpoint){.kind = roles[i].kind, .proxy_protocol = roles[i].proxy_protocol};
            return 0;
        }
    }
    return error_set(error, -EINVAL,
                     "systemd passed a socket named '%s': FileDescriptorName= must be http, "
                     "https, http-proxy, https-proxy or admin",
                     name);
}

static int add_activated(struct sockets *sockets, struct passed *passed, int index,
                         struct error *error)
{
    struct endpoint endpoint;
    if (find_role(passed->names[index], &endpoint, error))
        return -EINVAL;
    if (sd_is_socket(SD_LISTEN_FDS_START + index, AF_UNSPEC, SOCK_STREAM, 1) <= 0)
        return error_set(error, -EINVAL,
                         "the socket '%s' from systemd is not listening: it needs ListenStream= "
                         "and Accept=no",
                         passed->names[index]);
    struct bound_socket *socket = add_socket(sockets, endpoint, error);
    if (!socket)
        return -EINVAL;
    socket->origin = SOCKET_ACTIVATED;
    socket->fd = take(passed, index);
    return 0;
}

static bool activated(const struct sockets *sockets, enum endpoint_kind kind)
{
    for (size_t i = 0; i < sockets->count; i++)
        if (sockets->all[i].origin == SOCKET_ACTIVATED && sockets->all[i].endpoint.kind == kind)
            return true;
    return false;
}

static int add_configured(struct sockets *sockets, struct passed *passed,
                          const struct endpoint *endpoint, struct error *error)
{
    if (activated(sockets, endpoint->kind)) {
        sockets->overridden[endpoint->kind] |= !endpoint->implied;
        /* Serving a balancer's PROXY line as HTTP would fail every request. */
        for (size_t i = 0; i < sockets->count; i++)
            if (address_port(&sockets->all[i].endpoint.address) == address_port(&endpoint->address))
                sockets->all[i].endpoint.proxy_protocol |= endpoint->proxy_protocol;
        return 0;
    }
    if (endpoint->implied && endpoint->kind == ENDPOINT_HTTP && activated(sockets, ENDPOINT_HTTPS))
        return 0;
    struct bound_socket *socket = add_socket(sockets, *endpoint, error);
    if (!socket)
        return -EINVAL;
    /* The name stands for the address as written, which with port 0 is not the one bound. */
    XXH64_hash_t hash = XXH64(&endpoint->address.any, endpoint->address.length,
                              address_port(&endpoint->address) ? 0 : sockets->count);
    snprintf(socket->store_name, sizeof socket->store_name, STORE_PREFIX "%016" PRIx64, hash);
    for (int i = 0; i < passed->count && socket->fd < 0; i++) {
        if (passed->names[i] && strcmp(passed->names[i], socket->store_name) == 0) {
            socket->origin = SOCKET_STORED;
            socket->fd = take(passed, i);
        }
    }
    return 0;
}

/* A stored socket that the config no longer names may hold a port that it wants elsewhere. */
static void release_unused(struct passed *passed)
{
    bool removed = false;
    for (int i = 0; i < passed->count; i++) {
        if (is_stored(passed->names[i])) {
            removed |= sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=%s", passed->names[i]) > 0;
            close(take(passed, i));
        }
    }
    if (removed)
        sd_notify_barrier(0, REMOVAL_PATIENCE_US);
}

static int learn_address(struct bound_socket *socket, struct error *error)
{
    int err = address_of_socket(socket->fd, &socket->endpoint.address);
    return err ? error_set(error, err, "cannot use a listening socket: %s", strerror(-err)) : 0;
}

static int bind_socket(struct bound_socket *socket, bool trial, struct error *error)
{
    if (trial)
        return listen_check(&socket->endpoint.address, error);
    /* A unix socket that serves the site is for any local user, as a port would be. */
    mode_t saved = umask(socket->endpoint.kind == ENDPOINT_ADMIN ? 0117 : 0111);
    int fd = listen_on(&socket->endpoint.address, error);
    umask(saved);
    if (fd < 0)
        return fd;
    socket->fd = fd;
    return learn_address(socket, error);
}

static int gather(struct sockets *sockets, struct passed *passed, const struct config *config,
                  bool trial, struct error *error)
{
    int err = 0;
    for (int i = 0; !err && i < passed->count; i++)
        if (!is_stored(passed->names[i]) && !(err = add_activated(sockets, passed, i, error)))
            err = learn_address(&sockets->all[sockets->count - 1], error);
    for (size_t i = 0; !err && i < config->endpoint_count; i++)
        err = add_configured(sockets, passed, &config->endpoints[i], error);
    if (!err)
        release_unused(passed);
    for (size_t i = 0; !err && i < sockets->count; i++) {
        struct bound_socket *socket = &sockets->all[i];
        if (socket->origin != SOCKET_ACTIVATED)
            err = socket->fd < 0 ? bind_socket(socket, trial, error) : learn_address(socket, error);
    }
    if (!err && !sockets_have(sockets, ENDPOINT_HTTP) && !sockets_have(sockets, ENDPOINT_HTTPS))
        return error_set(error, -EINVAL, "nothing to serve on: set listen or listen-tls");
    return err;
}

int sockets_open(struct sockets *sockets, const struct config *config, bool trial,
                 struct error *error)
{
    struct passed passed = {0};
    passed.count = trial ? 0 : sd_listen_fds_with_names(1, &passed.names);
    if (passed.count < 0)
        return error_set(error, passed.count, "cannot take the sockets in LISTEN_FDS: %s",
                         strerror(-passed.count));
    int err = gather(sockets, &passed, config, trial, error);
    for (int i = 0; i < passed.count; i++)
        free(passed.names[i]);
    free(passed.names);
    return err;
}

bool sockets_have(const struct sockets *sockets, enum endpoint_kind kind)
{
    for (size_t i = 0; i < sockets->count; i++)
        if (sockets->all[i].endpoint.kind == kind)
            return true;
    return false;
}

uint16_t sockets_https_port(const struct sockets *sockets)
{
    for (size_t i = 0; i < sockets->count; i++) {
        const struct endpoint *endpoint = &sockets->all[i].endpoint;
        if (endpoint->kind == ENDPOINT_HTTPS && address_port(&endpoint->address))
            return address_port(&endpoint->address);
    }
    return 0;
}

int sockets_give(struct sockets *sockets, ph_listener *listener)
{
    int err = 0;
    for (size_t i = 0; !err && i < sockets->count; i++) {
        struct bound_socket *socket = &sockets->all[i];
        if (socket->endpoint.kind == ENDPOINT_ADMIN || socket->fd < 0)
            continue;
        err =
            ph_listener_adopt(listener, socket->fd,
                              (socket->endpoint.kind == ENDPOINT_HTTPS ? PH_LISTEN_TLS : 0) |
                                  (socket->endpoint.proxy_protocol ? PH_LISTEN_PROXY_PROTOCOL : 0));
        socket->given = !err;
    }
    return err;
}

void sockets_store(struct sockets *sockets)
{
    for (size_t i = 0; i < sockets->count; i++) {
        struct bound_socket *socket = &sockets->all[i];
        char state[sizeof "FDSTORE=1\nFDNAME=" + STORE_NAME_SIZE];
        snprintf(state, sizeof state, "FDSTORE=1\nFDNAME=%s", socket->store_name);
        if (socket->origin == SOCKET_BOUND &&
            sd_pid_notify_with_fds(0, 0, state, &socket->fd, 1) > 0)
            socket->origin = SOCKET_STORED;
    }
}

void sockets_unstore(struct sockets *sockets)
{
    for (size_t i = 0; i < sockets->count; i++) {
        if (sockets->all[i].origin == SOCKET_STORED) {
            notify("FDSTOREREMOVE=1\nFDNAME=%s", sockets->all[i].store_name);
            sockets->all[i].origin = SOCKET_BOUND;
        }
    }
}

static void announce(const struct endpoint *endpoint)
{
    char text[ADDRESS_TEXT_MAX];
    address_format(&endpoint->address, text);
    bool local = endpoint->address.any.sa_family == AF_UNIX;
    bool secure = endpoint->kind == ENDPOINT_HTTPS;
    const char *scheme = secure ? "https://" : "http://";
    log_line(LOG_INFO, "%s on %s%s%s%s", endpoint->kind == ENDPOINT_ADMIN ? "admin" : "listening",
             local ? "" : scheme, text, local && secure ? " with TLS" : "",
             endpoint->proxy_protocol ? " with the PROXY protocol" : "");
}

void sockets_announce(const struct sockets *sockets)
{
    static const char *const keys[] = {"listen", "listen-tls", "admin"};
    for (size_t kind = 0; kind < COUNT_OF(keys); kind++) {
        if (sockets->overridden[kind])
            log_line(LOG_NOTICE, "sockets from systemd take the place of '%s'", keys[kind]);
        for (size_t i = 0; i < sockets->count; i++)
            if (sockets->all[i].endpoint.kind == kind)
                announce(&sockets->all[i].endpoint);
    }
}

void sockets_close(struct sockets *sockets)
{
    for (size_t i = 0; i < sockets->count; i++) {
        const struct bound_socket *socket = &sockets->all[i];
        if (socket->fd < 0)
            continue;
        if (socket->origin == SOCKET_BOUND && socket->endpoint.address.any.sa_family == AF_UNIX)
            unlink(socket->endpoint.address.local.sun_path);
        if (!socket->given)
            close(socket->fd);
    }
}
