/* A worker's state, for workers.c and accept.c. */
#pragma once

#include "daemon/workers.h"
#include "files/files.h"
#include "http/server.h"
#include "net/listener.h"

#include <pthread.h>
#include <semaphore.h>

enum { ACCEPTING_WORKERS = 2 };

struct worker;
typedef int worker_step_fn(struct worker *worker);

struct worker {
    struct workers *team;
    unsigned number;
    ph_loop *loop;
    pthread_t thread;
    struct task step_task, abort_task;
    int step_result;
    atomic_bool joinable;

    /* Workers that accept read these. */
    const struct meter *meter;
    const struct http_figures *figures;
    _Atomic uint64_t incoming; /* connections handed to it and not yet taken; see also CLOSING */

    /* The rest belongs to its own thread. */
    ph_http_server *server;
    struct files *files;
    struct access_writer *writer, *next_writer;
    bool has_sites;
    struct acceptor *acceptors;
    size_t acceptor_count;
    uint64_t connection_limit;
    unsigned next_candidate;
};

struct workers {
    struct worker *all;
    ph_loop **loops;
    unsigned count, started;
    struct capacity capacity;
    const struct sockets *sockets;
    struct buffer welcome_page;

    /* The step that all workers are taking, and what they take it with. */
    worker_step_fn *step;
    const struct generation *generation;
    sem_t stepped, finished;
    bool draining;
    atomic_uint closed_acceptors;
};

/* On the worker's thread. */

/* Returns 0 or -errno. */
int accept_start(struct worker *worker);
/* Waits for no other worker. Calls worker_close once no connection is on its way here. */
void accept_stop(struct worker *worker);
void worker_close(struct worker *worker);
