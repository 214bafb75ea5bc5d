#include "http/api/exchange.h"

#include "http/connection.h"

#include <errno.h>
#include <stdlib.h>

static void free_exchange(struct ref *ref)
{
    struct exchange *exchange = container_of(ref, struct exchange, ref);
    buffer_free(&exchange->waiting);
    free(exchange->headers);
    free(exchange);
}

static void give_notice(struct task *task)
{
    struct exchange *exchange = container_of(task, struct exchange, notice);
    if (exchange->state == EXCHANGE_ABORTED) {
        ph_fn *on_abort = exchange->on_abort;
        exchange->on_abort = NULL;
        if (on_abort)
            on_abort(exchange->abort_arg);
    } else if (exchange->on_drain) {
        exchange->on_drain(exchange->drain_arg);
    }
}

struct exchange *exchange_of(ph_request *request)
{
    if (request->api_state)
        return request->api_state;
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return NULL;
    *exchange = (struct exchange){.ref = {1, free_exchange}, .request = request};
    task_init(&exchange->notice, request->server->name, give_notice);
    return request->api_state = exchange;
}

void exchange_queue_notice(struct exchange *exchange)
{
    if (exchange->request)
        task_queue(exchange->request->server->loop, QUEUE_POLL, &exchange->notice);
}

void exchange_abort(struct exchange *exchange)
{
    exchange->state = EXCHANGE_ABORTED;
    buffer_free(&exchange->waiting);
    exchange_queue_notice(exchange);
}

void exchange_note_abort(ph_request *request)
{
    if (request->api_state)
        exchange_abort(request->api_state);
}

void exchange_finish(ph_request *request)
{
    struct exchange *exchange = request->api_state;
    if (!exchange)
        return;
    request->api_state = NULL;
    request->on_abort = NULL;
    exchange->request = NULL;
    task_cancel(&exchange->notice);
    ref_drop(&exchange->ref);
}

bool ph_request_aborted(const ph_request *request)
{
    const struct exchange *exchange = request->api_state;
    if (exchange && exchange->started)
        return exchange->state == EXCHANGE_ABORTED;
    return http_abandoned(request);
}

int ph_request_on_abort(ph_request *request, ph_fn *fn, void *arg)
{
    struct exchange *exchange = exchange_of(request);
    if (!exchange)
        return -ENOMEM;
    exchange->on_abort = fn;
    exchange->abort_arg = arg;
    if (ph_request_aborted(request))
        exchange_abort(exchange);
    else if (!exchange->started)
        request->on_abort = fn ? exchange_note_abort : NULL;
    return 0;
}

int ph_response_on_drain(ph_request *request, ph_fn *fn, void *arg)
{
    struct exchange *exchange = exchange_of(request);
    if (!exchange)
        return -ENOMEM;
    exchange->on_drain = fn;
    exchange->drain_arg = arg;
    return 0;
}
