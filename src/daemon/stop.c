/* The stop: fail /readyz, wait out the delay, drain, and leave by the deadline whatever hangs. */
#include "base/clock.h"
#include "daemon/daemon.h"
#include "daemon/logger.h"
#include "daemon/notify.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CLOSE_GRACE_MS = 1000, /* for close callbacks, once the connections have been cut */
    EXIT_GRACE_MS = 5000,  /* what the service manager is asked to add for the last steps */
};

/* Frees nothing, since other threads are still at work. */
__attribute__((noreturn)) static void leave(struct daemon *daemon, const char *reason)
{
    log_line(LOG_WARNING, "stopping at once: %s", reason);
    admin_record_stop(daemon->admin);
    pthread_mutex_lock(&daemon->current_lock);
    access_log_close(daemon->current.log, 100);
    logger_stop();
    _exit(EXIT_SUCCESS);
}

static void drain(struct job *job)
{
    struct daemon *daemon = container_of(job, struct daemon, stop_job);
    scenario_shutdown(daemon->scenarios);
    pthread_mutex_lock(&daemon->control);
    workers_finish(daemon->workers, daemon->stop_deadline);
    pthread_mutex_unlock(&daemon->control);
}

static void drained(struct task *task)
{
    ph_loop_unref(container_of(task, struct daemon, stop_job.done)->loop);
}

static void begin_drain(struct daemon *daemon)
{
    uint64_t now = clock_now();
    uint64_t left = daemon->stop_deadline > now ? daemon->stop_deadline - now : 0;
    daemon->drain_begun = true;
    timer_restart(daemon->stop_timer, (uint32_t)(left / NS_PER_MS) + CLOSE_GRACE_MS);
    if (job_submit(daemon->loop, &daemon->stop_job, "stop", drain, drained))
        leave(daemon, "cannot start a thread");
}

static void on_timer(void *arg)
{
    struct daemon *daemon = arg;
    if (daemon->drain_begun)
        leave(daemon, "stop-timeout has passed, and a worker or a call to the disk still hangs");
    begin_drain(daemon);
}

int stop_prepare(struct daemon *daemon)
{
    int err =
        ph_set_timeout(daemon->loop, "stop", CLOSE_GRACE_MS, on_timer, daemon, &daemon->stop_timer);
    if (err)
        return err;
    timer_stop(daemon->stop_timer);
    ph_timer_unref(daemon->stop_timer);
    return 0;
}

void stop_on_signal(struct daemon *daemon, bool for_good)
{
    if (daemon->stopping)
        leave(daemon, "a second signal came");
    daemon->stopping = true;
    ph_admin_set_ready(daemon->admin, false);
    reloader_close(daemon);
    if (for_good)
        sockets_unstore(&daemon->sockets);

    pthread_mutex_lock(&daemon->current_lock);
    uint64_t delay_ms = daemon->current.config->stop_delay_ms;
    uint64_t total_ms = delay_ms + daemon->current.config->stop_timeout_ms;
    pthread_mutex_unlock(&daemon->current_lock);
    daemon->stop_deadline = clock_now() + total_ms * NS_PER_MS;
    notify("STOPPING=1\nSTATUS=Stopping\nEXTEND_TIMEOUT_USEC=%" PRIu64,
           (total_ms + EXIT_GRACE_MS) * 1000);
    log_line(LOG_INFO, "stopping");
    if (delay_ms)
        timer_restart(daemon->stop_timer, (uint32_t)delay_ms);
    else
        begin_drain(daemon);
}
