/* The admin's state, for the files of src/observe. */
#pragma once

#include "observe/admin.h"
#include "observe/guard.h"
#include "observe/observer.h"

#include <pthread.h>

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
    _Atomic size_t open_parts; /* one for the server, and one for the timers and watches */
    struct task stop;
    ph_timer *ticker, *settler;
    struct stall_alarm *alarms; /* one for each worker watched so far */
    size_t alarm_count;

    ph_listener *listener;
    bool listens;
    ph_http_server *server;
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
