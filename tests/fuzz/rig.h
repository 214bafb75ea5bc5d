/* The real HTTP server on socket pairs, with clients that move only when told. */
#pragma once

#include "fuzz.h"
#include "http/server.h"
#include "turn.h"

enum { CLIENTS_MAX = 4 };

enum opening { OPEN_HTTP1, OPEN_HTTP2, OPEN_PROXIED_HTTP1 };

struct client {
    int fd; /* -1 once the client has left */
    struct buffer unsent, received;
    bool half_closes; /* once `unsent` is empty */
    bool saw_end;     /* the server has closed, or sends no more */
};

/* A server with small limits, chosen by the dice. */
ph_http_server *rig_start(ph_http_handler *handler, http_log_fn *log, unsigned flags);
/* The first byte of the peer's address is the client's number, counted from 0. */
struct client *rig_connect(enum opening opening);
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

struct response {
    struct span lines;
    uint64_t status, length;
    bool has_length, closes;
};

/* Takes a well-formed HTTP/1.1 head off `bytes`. Returns false if it is cut short. */
bool take_response_head(struct span *bytes, struct response *response);
/* Absent if there is none. There must not be two. */
struct span response_field(const struct response *response, struct span wanted);
