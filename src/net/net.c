#include "net/net.h"

#include "base/clock.h"

#include <stdlib.h>

static void destroy(struct attachment *attachment)
{
    struct net *net = container_of(attachment, struct net, attachment);
    segment_pool_free(&net->segments);
    socket_ring_free(&net->ring);
    if (net->bio_method)
        BIO_meth_free(net->bio_method);
    free(net);
}

struct net *net_of(ph_loop *loop)
{
    struct attachment **slot = loop_slot(loop, SLOT_NET);
    if (*slot)
        return container_of(*slot, struct net, attachment);
    struct net *net = malloc(sizeof *net);
    if (!net)
        return NULL;
    memset(net, 0, offsetof(struct net, decrypted));
    net->attachment.destroy = destroy;
    net->loop = loop;
    list_init(&net->corked);
    list_init(&net->parked);
    task_init(&net->flush, "send output", net_flush);
    task_init(&net->unpark, "tls handshake queue", net_unpark);
    net->wall_offset = clock_read(CLOCK_REALTIME) - clock_now();
    *slot = &net->attachment;
    return net;
}

void net_discount_waiting(ph_loop *loop)
{
    struct net *net = net_of(loop);
    if (net)
        net->earliest_arrival = clock_now();
}
