#include "net/net.h"

#include "base/clock.h"

#include <stdlib.h>

static void destroy(struct attachment *attachment)
{
    struct net *net = container_of(attachment, struct net, attachment);
    socket_ring_free(&net->ring);
    free(net);
}

struct net *net_of(ph_loop *loop)
{
    struct attachment *attached = loop_attachment(loop, destroy);
    if (attached)
        return container_of(attached, struct net, attachment);
    struct net *net = malloc(sizeof *net);
    if (!net)
        return NULL;
    memset(net, 0, offsetof(struct net, encoded));
    net->loop = loop;
    list_init(&net->corked);
    task_init(&net->flush, "send output", net_flush);
    read_batch_init(net);
    loop_attach(loop, &net->attachment, destroy);
    return net;
}

void net_discount_waiting(ph_loop *loop)
{
    struct net *net = net_of(loop);
    if (net)
        net->earliest_arrival = clock_now();
}
