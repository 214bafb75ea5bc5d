/* The real HTTP server on socket pairs, turned by hand, under a clock that only moves when told. */
#pragma once

#include "fuzz.h"
#include "http/server.h"

enum { CLIENTS_MAX = 4 };

struct client {
    int fd; /* -1 once the client has left */
    struct buffer unsent, received;
    bool half_closes; /* once `unsent` is empty */
    bool saw_end;     /* the server has closed, or sends no more */
};

/* A server with small limits, chosen by the dice. */
ph_http_server *rig_start(ph_http_handler *handler, http_log_fn *log, unsigned flags);
/* The first byte of the peer's address is the client's number, counted from 0. */
struct client *rig_connect(enum http_version version);
void rig_turn(void);
/* Turns, and lets every client send and read, until nothing moves. The loop must then be asleep. */
void rig_settle(void);
void rig_pass_time(unsigned seconds);
void rig_drain(void);
/* Drains, times out, makes room or aborts. */
void rig_disrupt(unsigned choice);
/* Clients that stay must be timed out. The server must then free itself and every descriptor.
 * Returns the number of requests that it counted. */
uint64_t rig_finish(void);

/* These move at most `limit` bytes, and return how many. */
size_t client_send(struct client *client, size_t limit);
size_t client_read(struct client *client, size_t limit);
void client_leave(struct client *client);
