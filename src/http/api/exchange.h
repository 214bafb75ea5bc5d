/* What the public calls keep for a request beyond a plain answer: its callbacks, its list of
 * headers, and its streamed body. A request that uses none of these has none. */
#pragma once

#include "http/request.h"
#include "loop/task.h"

/*  UNANSWERED --ph_response_start--> STREAMING --ph_response_end--> ENDED
 *       |                                |
 *       +-----> ABORTED <----------------+   the client went, or the program gave up */
enum exchange_state { EXCHANGE_UNANSWERED, EXCHANGE_STREAMING, EXCHANGE_ENDED, EXCHANGE_ABORTED };

struct exchange {
    struct ref ref;      /* held by the program until it finishes the request, and by the source */
    ph_request *request; /* NULL once the program has finished it */
    enum exchange_state state;
    bool started; /* ph_response_start has been called, even if to no avail */

    struct task notice; /* runs on_abort or on_drain, outside the server's own work */
    ph_fn *on_abort, *on_drain;
    void *abort_arg, *drain_arg;

    struct http_source source;
    struct buffer waiting; /* written, and not yet taken by the connection */
    bool drain_wanted;

    ph_header *headers;
    size_t header_count;
};

/* Makes it on first use. Returns NULL without memory. */
struct exchange *exchange_of(ph_request *request);
void exchange_queue_notice(struct exchange *exchange);
/* The response cannot be delivered: drops what is waiting, and tells the program. */
void exchange_abort(struct exchange *exchange);
/* For the request's `on_abort`. */
void exchange_note_abort(ph_request *request);
/* The program is done with the request: none of its callbacks runs again. */
void exchange_finish(ph_request *request);
