/* A look, twice a second, at the requests that are in progress. It records the slow ones, enforces
 * the handler's timeout and the limit on memory, and sets aside idle event streams, so that they
 * cost nothing and wake nobody. The timer runs only while some request has outlasted the turn in
 * which it came. */
#include "base/bounds.h"
#include "http/connection.h"

enum { REVIEWS_PER_TIMEOUT = 4 };

void server_review_soon(ph_http_server *server)
{
    if (server->review_due)
        return;
    uint32_t timeout = server->limits.handler_timeout_ms;
    uint32_t share = timeout ? timeout / REVIEWS_PER_TIMEOUT + 1 : UINT32_MAX;
    server->review_due = true;
    timer_restart(server->review, (uint32_t)smaller(share, SLOW_SWEEP_MS));
}

static void review_connection(struct connection *connection, uint64_t now)
{
    /* The client's FIN may have come before the handler asked, or behind requests that wait. */
    if (stream_peer_has_ended(&connection->stream) && connection_watched_for_abort(connection)) {
        connection_close(connection);
        return;
    }
    timing_note_in_progress(connection, now);
    fairness_count_memory(connection); /* requests can come while nothing is being sent */
    uint64_t timeout = connection->server->limits.handler_timeout_ms * NS_PER_MS;
    bool is_idle = !list_empty(&connection->active) && stream_unsent(&connection->stream) == 0 &&
                   connection->stream.input != INPUT_PAUSED;
    list_each (node, &connection->active) {
        ph_request *request = request_of(node);
        is_idle &= request->responded && waits_for_program(request);
        if (timeout && request->dispatched && !request->responded &&
            now >= request->started_at + timeout)
            request_time_out(request);
    }
    if (is_idle)
        connection_wait(connection, WAIT_PROGRAM);
}

void server_review(void *arg)
{
    ph_http_server *server = arg;
    struct list *waiting = &server->waits[WAIT_SEND];
    /* A connection that gets a 503 moves to the end of the list, and is not looked at again. */
    struct list *last = waiting->prev;
    list_each (node, waiting) {
        review_connection(container_of(node, struct connection, wait_node), loop_now(server->loop));
        if (node == last)
            break;
    }
    server->review_due = false;
    if (!fairness_reclaim_memory(server) || !list_empty(waiting))
        server_review_soon(server);
}
