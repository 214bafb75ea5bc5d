/* Opening a server, and its options. */
#include "http/api/open.h"

#include "base/bounds.h"
#include "http/api/accept.h"
#include "http/connection.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>

/* What a program that was built with the first version of ph_http_options passes. */
#define FIRST_OPTIONS_SIZE (offsetof(ph_http_options, release_descriptors) + sizeof(ph_fn *))

/* An older program's options end early, and a newer one's may go on, as long as they are zeros. */
static int read_options(const ph_http_options *given, ph_http_options *options)
{
    if (given->size < FIRST_OPTIONS_SIZE)
        return -EINVAL;
    for (size_t i = sizeof *options; i < given->size; i++)
        if (((const char *)given)[i])
            return -E2BIG;
    *options = (ph_http_options){0};
    memcpy(options, given, smaller(given->size, sizeof *options));
    return options->flags & ~(unsigned)(PH_HTTP_NO_BODY | PH_HTTP_FILES_ONLY) ? -EINVAL : 0;
}

/* Free list->all in any case. */
static int parse_proxies(const char *const *texts, struct cidr_list *list)
{
    *list = (struct cidr_list){0};
    while (texts && texts[list->count])
        list->count++;
    if (list->count > 0 && !(list->all = calloc(list->count, sizeof *list->all)))
        return -ENOMEM;
    struct error error;
    int err = 0;
    for (size_t i = 0; !err && i < list->count; i++)
        err = cidr_parse(texts[i], &list->all[i], &error);
    return err;
}

static struct http_limits limits_of(const ph_http_options *options)
{
    struct http_limits limits = http_default_limits;
#define TAKE(member) (limits.member = options->member ? options->member : limits.member)
    TAKE(header_timeout_ms);
    TAKE(idle_timeout_ms);
    TAKE(send_timeout_ms);
    TAKE(handler_timeout_ms);
    TAKE(max_connections);
    TAKE(max_streams);
    TAKE(max_output);
    TAKE(max_body);
#undef TAKE
    if (options->flags & PH_HTTP_NO_BODY)
        limits.max_body = 0;
    return limits;
}

static int first_reserved_fd(uint32_t reserved)
{
    struct rlimit limit;
    if (reserved == 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return INT_MAX;
    return (int)smaller(limit.rlim_cur - smaller(limit.rlim_cur, reserved), INT_MAX);
}

/* Takes over the list. */
static void apply(struct member *member, const ph_http_options *options, struct cidr_list proxies)
{
    ph_http_server *server = member->server;
    struct http_limits limits = limits_of(options);
    limits.trusted_proxies = proxies;
    http_server_set_limits(server, &limits);
    http_server_set_tls(server, options->tls);
    free(server->api_memory);
    server->api_memory = proxies.all;
    member->first_reserved_fd = first_reserved_fd(options->reserved_descriptors);
    member->release_descriptors = options->release_descriptors;
}

static int prepare(const ph_http_options *options, const ph_listener *listener,
                   struct cidr_list *proxies)
{
    if (listener && listener_has_tls(listener) && !options->tls)
        return -EINVAL;
    return parse_proxies(options->trusted_proxies, proxies);
}

static int join(ph_http_server *server, const ph_http_options *options, struct member **member)
{
    if (options->listener)
        return member_join(server, options->listener, member);
    ph_listener *own = NULL;
    int err = ph_listener_new(&own);
    if (!err)
        err = ph_listener_bind(own, options->address, options->tls ? PH_LISTEN_TLS : 0);
    if (!err)
        err = member_join(server, own, member);
    if (err)
        ph_listener_close(own);
    else
        (*member)->owns_listener = true;
    return err;
}

int ph_http_open(ph_loop *loop, const char *name, const ph_http_options *options,
                 ph_http_handler *handler, void *arg, ph_http_server **server)
{
    ph_http_options known;
    int err = read_options(options, &known);
    if (err || !known.address == !known.listener)
        return err ? err : -EINVAL;
    unsigned flags = known.flags & PH_HTTP_FILES_ONLY ? 0 : HTTP_PUBLIC_API;
    ph_http_server *made = http_server_new(loop, name, flags, handler, arg);
    if (!made)
        return -ENOMEM;
    struct cidr_list proxies = {0};
    struct member *member = NULL;
    err = prepare(&known, known.listener, &proxies);
    if (!err)
        err = join(made, &known, &member);
    if (err) {
        free(proxies.all);
        http_server_discard(made);
        return err;
    }
    apply(member, &known, proxies);
    *server = made;
    return 0;
}

int ph_http_configure(ph_http_server *server, const ph_http_options *options)
{
    struct member *member = member_of(server);
    if (!member || member->leaving)
        return -ESHUTDOWN;
    ph_http_options known;
    struct cidr_list proxies = {0};
    int err = read_options(options, &known);
    if (!err)
        err = prepare(&known, member->listener, &proxies);
    if (err)
        free(proxies.all);
    else
        apply(member, &known, proxies);
    return err;
}

void http_server_trust(ph_http_server *server, struct cidr_list proxies)
{
    struct http_limits limits = server->limits;
    limits.trusted_proxies = proxies;
    http_server_set_limits(server, &limits);
}

int ph_http_listen(ph_loop *loop, const char *name, const char *address, ph_http_handler *handler,
                   void *arg, ph_http_server **server)
{
    ph_http_options options = {.size = sizeof options, .address = address};
    return ph_http_open(loop, name, &options, handler, arg, server);
}

uint16_t ph_http_port(const ph_http_server *server)
{
    const struct member *member = member_of(server);
    return member ? ph_listener_port(member->listener) : 0;
}

void ph_http_close_connections(ph_http_server *server)
{
    struct member *member = member_of(server);
    if (member)
        member->refuses = member->leaving;
    http_server_abort(server);
}
