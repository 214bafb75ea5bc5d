/* What the service manager hears while the daemon serves: a status line, and watchdog pings. */
#include "daemon/daemon.h"
#include "daemon/notify.h"
#include "loop/meter/meter.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>

enum { STATUS_EVERY_MS = 1000, PINGS_PER_PERIOD = 4 };

static void send_status(void *arg)
{
    struct daemon *daemon = arg;
    struct admin_summary now = admin_summarize(daemon->admin);
    notify("STATUS=%s: %.0f requests/s, lag p99 %.1f ms, %" PRIu64 " connections%s",
           daemon->stopping ? "Stopping" : "Serving", now.requests_per_second,
           (double)now.lag_p99 / NS_PER_MS, now.connections,
           now.blocked_workers ? "; a worker is blocked" : "");
}

static void report_stuck(ph_admin *admin, unsigned number, const struct meter *meter,
                         uint64_t stuck_for)
{
    const char *callback = meter_running(meter);
    callback = callback ? callback : "the loop itself";
    char worker_field[32];
    char callback_field[128];
    snprintf(worker_field, sizeof worker_field, "STALL_WORKER=%u", number);
    snprintf(callback_field, sizeof callback_field, "STALL_CALLBACK=%s", callback);
    log_with_fields(LOG_CRIT, (const char *const[]){worker_field, callback_field, NULL},
                    "worker %u has been stuck for %" PRIu64
                    " ms in '%s': withholding the watchdog ping",
                    number, stuck_for / NS_PER_MS, callback);
    char detail[160];
    snprintf(detail, sizeof detail, "worker %u is stuck in '%s'", number, callback);
    ph_admin_note_event(admin, "watchdog", detail);
}

/* A worker asleep in the kernel is healthy, so none is woken to prove it. */
static void ping_watchdog(void *arg)
{
    struct daemon *daemon = arg;
    bool stuck = false;
    for (unsigned i = 0; i < daemon->capacity.workers; i++) {
        ph_loop *loop = workers_loops(daemon->workers)[i];
        uint64_t stuck_for = loop_stuck_for(loop);
        if (stuck_for < daemon->watchdog_period / 2)
            continue;
        stuck = true;
        if (!daemon->watchdog_withheld)
            report_stuck(daemon->admin, i, loop_meter(loop), stuck_for);
    }
    daemon->watchdog_withheld = stuck;
    if (!stuck)
        notify("WATCHDOG=1");
}

static int repeat(struct daemon *daemon, const char *name, uint64_t ms, ph_fn *fn)
{
    ph_timer *timer;
    int err = ph_set_interval(daemon->loop, name, MIN(ms, INT32_MAX), fn, daemon, &timer);
    if (err)
        return err;
    ph_timer_unref(timer);
    ph_timer_release(timer);
    return 0;
}

int health_start(struct daemon *daemon)
{
    if (!notify_wanted())
        return 0;
    int err = repeat(daemon, "status", STATUS_EVERY_MS, send_status);
    uint64_t period_us;
    if (err || sd_watchdog_enabled(0, &period_us) <= 0)
        return err;
    daemon->watchdog_period = period_us * NS_PER_US;
    return repeat(daemon, "watchdog", daemon->watchdog_period / PINGS_PER_PERIOD / NS_PER_MS,
                  ping_watchdog);
}
