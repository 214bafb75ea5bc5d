/* The kernel's queues of connections that wait to be accepted, for any thread to look at. */
#pragma once

#include "base/list.h"
#include "net/address.h"

#include <phased/loop.h>

struct listed_socket {
    struct list node;
    const ph_loop *loop;
    int fd;
    uint64_t inode;
};

/* Around the time in which a loop accepts from `fd`. */
void listen_queue_add(struct listed_socket *listed, const ph_loop *loop, int fd);
void listen_queue_remove(struct listed_socket *listed);

struct listen_queue {
    char name[ADDRESS_TEXT_MAX]; /* the address */
    uint64_t queued, limit;
    uint64_t drops; /* since the socket was made, which may be before the process started */
};

/* Reads the TCP sockets that these loops accept from, and returns how many of `queues` it filled.
 * Sockets that share an address are summed. */
size_t listen_queues_read(ph_loop *const *loops, size_t loop_count, struct listen_queue *queues,
                          size_t room);
