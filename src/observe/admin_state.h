/* The admin's state, for the files of src/observe. */
#pragma once

#include "http/server.h"
#include "observe/admin.h"
#include "observe/guard.h"
#include "observe/observer.h"

#include <pthread.h>

enum { ADMIN_LISTENERS_MAX = 8 };

struct stall_alarm {
    ph_watch *watch;
    int fd;
    ph_admin *admin;
};

struct ph_admin {
    ph_loop *loop;
    pthread_t thread;
    bool running;
    bool stopping; /* for the admin's thread */
    atomic_bool keeps_history;
    _Atomic size_t open_parts; /* the servers, and one for the timers and watches */
    struct task stop;
    ph_timer *ticker, *settler;
    struct stall_alarm *alarms; /* one for each worker watched so far */
    size_t alarm_count;

    ph_http_server *servers[ADMIN_LISTENERS_MAX];
    size_t server_count;
    uint16_t port;
    struct added_route {
        enum http_method method;
        ph_http_handler *handler;
        void *arg;
    } routes[ADDED_ROUTES_MAX]; /* the observer has their paths */

    pthread_mutex_t lock; /* guards these three */
    struct token token;
    bool needs_token;
    struct admin_summary summary;

    struct observer observer;
};

ph_http_handler admin_handle_request;
