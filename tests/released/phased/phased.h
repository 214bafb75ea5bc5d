/* All that the headers of version 0.1.0 declared. Programs were written to this: never change it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* loop.h */
typedef struct ph_loop ph_loop;
typedef struct ph_timer ph_timer;
typedef struct ph_immediate ph_immediate;
typedef struct ph_hook ph_hook;
typedef void ph_fn(void *arg);
typedef enum ph_phase {
    PH_PHASE_TIMERS,
    PH_PHASE_PENDING,
    PH_PHASE_IDLE,
    PH_PHASE_PREPARE,
    PH_PHASE_POLL,
    PH_PHASE_CHECK,
    PH_PHASE_CLOSE,
    PH_PHASE_NEXT_TICK,
    PH_PHASE_MICROTASK
} ph_phase;
int ph_loop_new(unsigned pool_threads, ph_loop **loop);
void ph_loop_free(ph_loop *loop);
int ph_loop_run(ph_loop *loop);
void ph_loop_stop(ph_loop *loop);
void ph_loop_ref(ph_loop *loop);
void ph_loop_unref(ph_loop *loop);
ph_phase ph_loop_phase(const ph_loop *loop);
uint64_t ph_loop_iteration(const ph_loop *loop);
const char *ph_phase_name(ph_phase phase);
int ph_loop_post(ph_loop *loop, const char *name, ph_fn *fn, void *arg);
int ph_next_tick(ph_loop *loop, const char *name, ph_fn *fn, void *arg);
int ph_queue_microtask(ph_loop *loop, const char *name, ph_fn *fn, void *arg);
int ph_queue_pending(ph_loop *loop, const char *name, ph_fn *fn, void *arg);
int ph_set_timeout(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                   ph_timer **timer);
int ph_set_interval(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                    ph_timer **timer);
void ph_timer_clear(ph_timer *timer);
void ph_timer_refresh(ph_timer *timer);
void ph_timer_ref(ph_timer *timer);
void ph_timer_unref(ph_timer *timer);
void ph_timer_release(ph_timer *timer);
int ph_set_immediate(ph_loop *loop, const char *name, ph_fn *fn, void *arg,
                     ph_immediate **immediate);
void ph_immediate_clear(ph_immediate *immediate);
void ph_immediate_ref(ph_immediate *immediate);
void ph_immediate_unref(ph_immediate *immediate);
void ph_immediate_release(ph_immediate *immediate);
int ph_hook_start(ph_loop *loop, ph_phase phase, const char *name, ph_fn *fn, void *arg,
                  ph_hook **hook);
void ph_hook_ref(ph_hook *hook);
void ph_hook_unref(ph_hook *hook);
void ph_hook_close(ph_hook *hook, ph_fn *on_close);
int ph_queue_work(ph_loop *loop, const char *name, ph_fn *work, ph_fn *done, void *arg);

/* promise.h */
typedef struct ph_promise ph_promise;
typedef void ph_fulfilled_fn(ph_promise *next, void *value, void *arg);
typedef void ph_rejected_fn(ph_promise *next, int error, void *arg);
typedef void ph_finally_fn(ph_promise *next, void *arg);
int ph_promise_new(ph_loop *loop, const char *name, ph_promise **promise);
ph_promise *ph_promise_hold(ph_promise *promise);
void ph_promise_release(ph_promise *promise);
void ph_promise_resolve(ph_promise *promise, void *value);
void ph_promise_reject(ph_promise *promise, int error);
void ph_promise_follow(ph_promise *promise, ph_promise *leader);
void *ph_promise_value(const ph_promise *promise);
int ph_promise_then(ph_promise *promise, const char *name, ph_fulfilled_fn *on_fulfilled,
                    ph_rejected_fn *on_rejected, void *arg, ph_promise **next);
int ph_promise_finally(ph_promise *promise, const char *name, ph_finally_fn *fn, void *arg,
                       ph_promise **next);
int ph_promise_all(ph_promise *const *inputs, size_t count, const char *name, ph_promise **result);
int ph_promise_race(ph_promise *const *inputs, size_t count, const char *name, ph_promise **result);
typedef void ph_unhandled_fn(const char *name, int error, void *arg);
int ph_on_unhandled_rejection(ph_loop *loop, ph_unhandled_fn *fn, void *arg);

/* file.h */
typedef void ph_read_fn(int error, char *data, size_t length, void *arg);
int ph_read_file(ph_loop *loop, const char *name, const char *path, size_t max_length,
                 ph_read_fn *fn, void *arg);

/* tcp.h */
typedef struct ph_tcp ph_tcp;
typedef struct ph_tcp_server ph_tcp_server;
typedef struct ph_tcp_events {
    void (*connected)(ph_tcp *tcp, void *arg);
    void (*data)(ph_tcp *tcp, const char *bytes, size_t length, void *arg);
    void (*drained)(ph_tcp *tcp, void *arg);
    void (*ended)(ph_tcp *tcp, void *arg);
    void (*closed)(ph_tcp *tcp, int error, void *arg);
} ph_tcp_events;
int ph_tcp_listen(ph_loop *loop, const char *name, const char *address, const ph_tcp_events *events,
                  void *arg, ph_tcp_server **server);
uint16_t ph_tcp_server_port(const ph_tcp_server *server);
void ph_tcp_server_close(ph_tcp_server *server, ph_fn *on_close);
int ph_tcp_connect(ph_loop *loop, const char *name, const char *address,
                   const ph_tcp_events *events, void *arg, ph_tcp **tcp);
void ph_tcp_set_events(ph_tcp *tcp, const ph_tcp_events *events, void *arg);
int ph_tcp_write(ph_tcp *tcp, const void *bytes, size_t length);
size_t ph_tcp_unsent(const ph_tcp *tcp);
void ph_tcp_pause(ph_tcp *tcp);
void ph_tcp_resume(ph_tcp *tcp);
void ph_tcp_end(ph_tcp *tcp);
void ph_tcp_destroy(ph_tcp *tcp);

/* http.h */
typedef struct ph_http_server ph_http_server;
typedef struct ph_request ph_request;
typedef void ph_http_handler(ph_request *request, void *arg);
int ph_http_listen(ph_loop *loop, const char *name, const char *address, ph_http_handler *handler,
                   void *arg, ph_http_server **server);
uint16_t ph_http_port(const ph_http_server *server);
void ph_http_close(ph_http_server *server, ph_fn *on_close);
const char *ph_request_method(const ph_request *request);
const char *ph_request_path(const ph_request *request);
const char *ph_request_query(const ph_request *request);
const char *ph_request_header(const ph_request *request, const char *name);
const char *ph_request_body(const ph_request *request, size_t *length);
int ph_response_header(ph_request *request, const char *name, const char *value);
int ph_respond(ph_request *request, int status, const char *content_type, const void *body,
               size_t length);

/* admin.h */
typedef struct ph_admin ph_admin;
int ph_admin_start(ph_loop *const *loops, size_t count, const char *address, const char *token,
                   ph_admin **admin);
uint16_t ph_admin_port(const ph_admin *admin);
void ph_admin_set_limits(ph_admin *admin, uint32_t stall_ms, uint32_t unhealthy_ms);
void ph_admin_set_ready(ph_admin *admin, bool ready);
void ph_admin_stop(ph_admin *admin);
