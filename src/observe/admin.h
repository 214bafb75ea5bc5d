/* The admin thread, for the daemon: admin_new, then set it up, then admin_run. ph_admin_stop frees
 * it at any stage. Run it with no listener too: it is what logs stalls. */
#pragma once

#include "base/buffer.h"
#include "http/request.h"

#include <phased/admin.h>

/* It starts out not ready: see ph_admin_set_ready. Returns 0 or -errno. */
int admin_new(ph_loop *const *loops, size_t count, ph_admin **admin);

/* Before admin_run. An int result is 0 or -errno. */

/* Takes over a listening socket if it succeeds; repeatable. -EPERM if other hosts can reach the
 * socket and no token has been set. */
int admin_listen(ph_admin *admin, int fd);
/* Routes requests that passed the Host, Origin and token checks to `handler`, on the admin's loop.
 * The ph_request_ functions work on them. `path` is static. /stats lists the route. */
int admin_add_route(ph_admin *admin, enum http_method method, const char *path,
                    ph_http_handler *handler, void *arg);
/* Has `append` add process-wide families to each /metrics, on the admin's thread. */
void admin_extend_metrics(ph_admin *admin, void (*append)(struct buffer *out, void *arg),
                          void *arg);
int admin_run(ph_admin *admin);

/* Any thread. */

/* Copies the token. Returns 0; -EINVAL if it is empty or over 512 bytes; -EPERM for NULL while a
 * listener needs one. */
int admin_set_token(ph_admin *admin, const char *token);
/* For posting to. ph_admin_stop drops its connections, then waits until every routed request has
 * been answered. */
ph_loop *admin_loop(ph_admin *admin);

/* For a process that must exit without ph_admin_stop: ends the history as a clean stop does. It
 * waits at most a second, and for no worker. */
void admin_record_stop(ph_admin *admin);

struct admin_summary {
    double requests_per_second; /* this and the lag cover the last 10 s */
    uint64_t lag_p99, connections, stalls;
    unsigned blocked_workers;
};

struct admin_summary admin_summarize(ph_admin *admin);

/* For route handlers: answers {"error": "..."}. */
void admin_respond_error(ph_request *request, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
