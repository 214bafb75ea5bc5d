/* Where a request's time went: its stages, for the metrics, the log and the slow requests' record.
 *
 * The pool's and the disk's time are reported by the handler, and the wait for the client by the
 * connection. What is left was spent waiting for the loop, before the response began or after. */
#include "base/bounds.h"
#include "http/connection.h"

/* Takes up to `wanted` out of `*budget`. */
static uint64_t take(uint64_t *budget, uint64_t wanted)
{
    uint64_t taken = smaller(wanted, *budget);
    *budget -= taken;
    return taken;
}

void timing_response_begins(ph_request *request, uint64_t now)
{
    request->responded_at = larger(now, request->started_at);
    request->loop_wait = request->responded_at - request->arrived_at;
    take(&request->loop_wait, request->pool_wait + request->disk_time);
}

static void add_client_wait(struct list *requests, uint64_t start, uint64_t end)
{
    list_each (node, requests) {
        ph_request *request = request_of(node);
        if (request->responded && !request->source_waits)
            request->client_wait += ns_between(larger(start, request->responded_at), end);
    }
}

void timing_count_client_wait(struct connection *connection, uint64_t until)
{
    uint64_t start = connection->held_since;
    if (!start || until <= start)
        return;
    add_client_wait(&connection->active, start, until);
    add_client_wait(&connection->unsent, start, until);
    connection->held_since = until;
}

/* Leaves out the time for which a body of unknown length waited for its program. */
static struct request_stages stages_until(const ph_request *request, uint64_t now)
{
    struct request_stages stages = {.handshake = request->handshake_time};
    uint64_t rest = ns_between(request->arrived_at, now);
    stages.disk = take(&rest, request->disk_time);
    stages.pool = take(&rest, request->pool_wait);
    if (!request->responded) {
        stages.loop = take(&rest, request->started_at - request->arrived_at);
        *(request->mount ? &stages.disk : &stages.handler) += rest;
        return stages;
    }
    stages.loop = take(&rest, request->loop_wait);
    uint64_t open_wait = request->source_waits ? ns_between(request->source_waits_since, now) : 0;
    if (length_unknown(request))
        take(&rest, request->source_wait + open_wait);
    else
        stages.disk += take(&rest, open_wait);
    stages.client = take(&rest, request->client_wait);
    stages.send = rest;
    return stages;
}

static uint64_t total_of(const struct request_stages *stages)
{
    return stages->handshake + stages->loop + stages->pool + stages->disk + stages->handler +
           stages->send + stages->client;
}

static void note_slow(ph_request *request, struct request_stages stages, int status,
                      uint64_t acknowledged)
{
    uint64_t total = total_of(&stages);
    if (request->responded && request->answers_later && !request->mount)
        stages.handler =
            take(&stages.loop, ns_between(request->started_at - request->arrived_at, stages.loop));
    struct slow_request slow = {
        .path = request->head.path,
        .host = request->head.host,
        .client = request->peer,
        .mount = request->mount,
        .stages = stages,
        .until_response = request->responded
                              ? stages.handshake + request->responded_at - request->arrived_at
                              : total,
        .body_sent = request->content_sent,
        .acknowledged = acknowledged,
        .status = status,
    };
    slow_note(request->server->slow, &slow, &request->slow);
}

static void note_in_progress(struct list *requests, uint64_t acknowledged, uint64_t now)
{
    list_each (node, requests) {
        ph_request *request = request_of(node);
        if (!request->dispatched)
            continue;
        struct request_stages stages = stages_until(request, now);
        if (total_of(&stages) >= SLOW_REQUEST)
            note_slow(request, stages, 0, acknowledged);
    }
}

void timing_note_in_progress(struct connection *connection, uint64_t now)
{
    timing_count_client_wait(connection, now);
    uint64_t acknowledged = stream_acknowledged(&connection->stream);
    note_in_progress(&connection->unsent, acknowledged, now);
    note_in_progress(&connection->active, acknowledged, now);
}

void timing_request_ends(ph_request *request, uint64_t now)
{
    struct request_stages stages = stages_until(request, now);
    request->duration = total_of(&stages);
    request->loop_wait = stages.loop;
    request->pool_wait = stages.pool + stages.handler; /* as that is what most handlers wait for */
    request->disk_time = stages.disk;
    request->send_time = stages.send;
    request->client_wait = stages.client;
    if (request->duration >= SLOW_REQUEST)
        note_slow(request, stages, request->status, 0);

    struct http_figures *figures = request->server->figures;
    counter_add(&figures->requests[request->status], 1);
    histogram_add(&figures->duration, request->duration, 1);
    histogram_add(&figures->handshake_time, request->handshake_time, 1);
    histogram_add(&figures->loop_wait, request->loop_wait, 1);
    histogram_add(&figures->pool_wait, request->pool_wait, 1);
    histogram_add(&figures->disk_time, request->disk_time, 1);
    histogram_add(&figures->send_time, request->send_time, 1);
    histogram_add(&figures->client_wait, request->client_wait, 1);
}
