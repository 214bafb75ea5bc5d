/* Name lookup. getaddrinfo may wait for a name server, so it runs on the pool. */
#include "loop/work.h"

#include <errno.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HOST_TEXT_SIZE = INET6_ADDRSTRLEN + IF_NAMESIZE, /* as in fe80::1%eth0 */
    ADDRESS_TEXT_SIZE = HOST_TEXT_SIZE + sizeof "[]:65535",
};

struct name_lookup {
    ph_work work;
    ph_resolve_fn *fn;
    void *arg;
    int error;
    const char **addresses; /* their text follows in the same block */
    size_t count;
    uint16_t port;
    char host[];
};

static int errno_of(int lookup_error)
{
    switch (lookup_error) {
    case EAI_NONAME:
    case EAI_NODATA:
    case EAI_ADDRFAMILY:
        return -ENOENT;
    case EAI_AGAIN:
        return -EAGAIN;
    case EAI_MEMORY:
        return -ENOMEM;
    default:
        return lookup_error == EAI_SYSTEM && errno ? -errno : -EIO;
    }
}

static int write_address(char *text, const struct addrinfo *found, uint16_t port)
{
    char host[HOST_TEXT_SIZE];
    int err =
        getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    if (err)
        return errno_of(err);
    if (port)
        snprintf(text, ADDRESS_TEXT_SIZE, found->ai_family == AF_INET6 ? "[%s]:%u" : "%s:%u", host,
                 port);
    else
        snprintf(text, ADDRESS_TEXT_SIZE, "%s", host);
    return 0;
}

static int keep_addresses(struct name_lookup *lookup, const struct addrinfo *found)
{
    size_t room = 1;
    for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next)
        room++;
    lookup->addresses = calloc(room, sizeof(char *) + ADDRESS_TEXT_SIZE);
    if (!lookup->addresses)
        return -ENOMEM;
    char *text = (char *)(lookup->addresses + room);
    for (size_t i = 0; i < room; i++, found = found->ai_next, text += ADDRESS_TEXT_SIZE) {
        int err = write_address(text, found, lookup->port);
        if (err)
            return err;
        lookup->addresses[i] = text;
    }
    lookup->count = room;
    return 0;
}

static void look_up(struct job *job)
{
    struct name_lookup *lookup = container_of(job, struct name_lookup, work.job);
    struct addrinfo *found;
    /* With one socket type, each address is listed once. */
    int err =
        getaddrinfo(lookup->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    lookup->error = err ? errno_of(err) : keep_addresses(lookup, found);
    if (!err)
        freeaddrinfo(found);
}

static void report_lookup(ph_work *work, int error)
{
    struct name_lookup *lookup = container_of(work, struct name_lookup, work);
    lookup->fn(error ? error : lookup->error, lookup->addresses, lookup->count, lookup->arg);
}

static void free_lookup(struct job *job)
{
    struct name_lookup *lookup = container_of(job, struct name_lookup, work.job);
    free(lookup->addresses);
    free(lookup);
}

int ph_resolve(ph_loop *loop, const char *name, const char *host, uint16_t port, ph_resolve_fn *fn,
               void *arg, ph_work **handle)
{
    static const struct work_kind kind = {look_up, report_lookup, free_lookup};
    size_t host_size = strlen(host) + 1;
    struct name_lookup *lookup = malloc(sizeof *lookup + host_size);
    if (!lookup)
        return -ENOMEM;
    *lookup = (struct name_lookup){.fn = fn, .arg = arg, .port = port};
    memcpy(lookup->host, host, host_size);
    return work_submit(loop, name, &lookup->work, &kind, handle);
}
