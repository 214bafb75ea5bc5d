/* The running daemon. The main thread has a loop of its own for signals and timers, and leaves
 * whatever may wait, for the disk or for a worker, to that loop's pool. */
#pragma once

#include "daemon/config/command_line.h"
#include "daemon/workers.h"
#include "loop/meter/figures.h"
#include "loop/task.h"
#include "observe/admin.h"
#include "scenario/live.h"

#include <pthread.h>

enum { EXIT_BAD_CONFIG = 2 };

struct daemon_figures {
    counter reloads_done, reloads_failed, max_connections;
};

struct reloader {
    pthread_mutex_t lock; /* guards the next three */
    struct list waiting;
    size_t waiting_count;
    bool closed;
    struct list served; /* those that the reload under way will answer */
    struct job job;
    bool running;
    int result;
    struct error outcome;
};

struct daemon {
    const struct command_line *command_line;
    void (*start_allocator)(void);
    bool trial; /* for --check */
    struct capacity capacity;
    struct sockets sockets;
    struct config *started_with; /* NULL while that is still the current one */
    struct workers *workers;
    ph_admin *admin;
    struct scenario_service *scenarios;
    struct daemon_figures figures;

    /* A reload, a renewal and a stop each hold this while they direct the workers. */
    pthread_mutex_t control;
    /* Held briefly, to replace `current` or to use it without holding `control`. */
    pthread_mutex_t current_lock;
    struct generation current;

    ph_loop *loop;
    struct reloader reloader;
    struct job stop_job;
    ph_timer *stop_timer, *certificate_timer;
    uint64_t stop_deadline, watchdog_period;
    atomic_bool stopping;
    bool drain_begun, watchdog_withheld;
};

/* Serves until told to stop, and returns the exit status. Calls `start_allocator` once it has
 * changed user. */
int daemon_run(const struct command_line *command_line, void (*start_allocator)(void));
/* For --check: takes the steps of a start, but takes no client and leaves no file. */
int daemon_check(const struct command_line *command_line);

/* apply.c */
/* Puts a generation in force, or returns -errno and leaves the current one. */
int apply_generation(struct daemon *daemon, const struct generation *generation,
                     struct error *error);
/* Whether the settings suit the sockets, which may be systemd's or those of an earlier config. */
int apply_check_sockets(const struct sockets *sockets, const struct generation *generation,
                        struct error *error);
struct scenario_settings apply_scenario_settings(const struct config *config);

/* reload.c */
void reloader_init(struct reloader *reloader);
/* For SIGHUP, or for RELOAD_SIGNAL with its number. */
void reload_on_signal(struct daemon *daemon, const int *reply_number);
/* The handler of POST /reload, whose arg is the daemon. */
void reload_on_request(ph_request *request, void *arg);
/* Refuses those who wait, and all who come later. */
void reloader_close(struct daemon *daemon);

/* certificates.c */
int certificates_watch(struct daemon *daemon);
/* Any thread. The certificates in force, or NULL, for ph_tls_release. */
ph_tls *daemon_hold_tls(struct daemon *daemon);

/* stop.c */
int stop_prepare(struct daemon *daemon);
/* For SIGTERM, after which clients may queue for a successor, and SIGINT, which is `for_good`. The
 * second signal does not return. */
void stop_on_signal(struct daemon *daemon, bool for_good);

/* metrics.c: the families that belong to no worker. `arg` is the daemon. */
void daemon_write_metrics(struct buffer *out, void *arg);

/* health.c: the status line and the watchdog. */
int health_start(struct daemon *daemon);
