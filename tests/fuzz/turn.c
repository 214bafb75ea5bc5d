#include "turn.h"

#include "fuzz.h"
#include "loop/loop.h"

#include <unistd.h>

uint64_t fake_clock_step = 1;
static _Atomic uint64_t fake_now = 1000 * NS_PER_S;
static ph_loop *loop;

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *until,
                           struct timespec *left);
time_t __wrap_time(time_t *unused);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
        return __real_clock_gettime(clock, now);
    *now = ns_timespec(atomic_fetch_add(&fake_now, fake_clock_step));
    return 0;
}

int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *until,
                           struct timespec *left)
{
    (void)clock, (void)flags, (void)until, (void)left;
    return 0;
}

/* Responses are compared with their Date. */
time_t __wrap_time(time_t *unused)
{
    (void)unused;
    return 1700000000;
}

void fake_clock_pass(uint64_t duration)
{
    fake_now += duration;
}

static void end_turn(void *arg)
{
    (void)arg;
    ph_loop_stop(loop);
}

ph_loop *turned_loop(void)
{
    ph_hook *hook;
    if (!loop) {
        require(ph_loop_new(2, &loop) == 0);
        require(ph_hook_start(loop, PH_PHASE_IDLE, "end turn", end_turn, NULL, &hook) == 0);
    }
    return loop;
}

void turn(void)
{
    if (pool_has_work())
        usleep(1);
    require(ph_loop_run(loop) == 0);
}

bool loop_has_work(void)
{
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        if (!list_empty(&loop->queues[queue]))
            return true;
    return false;
}

bool pool_has_work(void)
{
    return loop->pool.unfinished > 0;
}

bool loop_is_held(void)
{
    return loop_has_work() || loop->refs > 1;
}
