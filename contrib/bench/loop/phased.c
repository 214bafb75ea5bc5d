/* libphased's side of loop.py. */
#include "bench.h"

#include <phased/loop.h>
#include <phased/promise.h>

static ph_loop *loop;
static ph_promise *fulfilled;
static ph_hook *idle;
static void (*queue_batch)(void);

static const char *next_name(void)
{
    static const char *const names[] = {"first", "second"};
    static bool other;
    other = variety > 1 && !other;
    return names[other];
}

static void step(void *arg)
{
    (void)arg;
    if (batch_finished())
        queue_batch();
}

static void hop(ph_promise *next, void *value, void *arg)
{
    (void)next, (void)value;
    step(arg);
}

static void nothing(void *arg)
{
    (void)arg;
}

static void queue_ticks(void)
{
    for (long i = 0; i < width; i++)
        require(ph_next_tick(loop, next_name(), step, NULL) == 0);
}

static void queue_hops(void)
{
    for (long i = 0; i < width; i++)
        require(ph_promise_then(fulfilled, next_name(), hop, NULL, NULL, NULL) == 0);
}

static void queue_linked_hops(void)
{
    ph_promise *last = ph_promise_hold(fulfilled);
    for (long i = 0; i < width; i++) {
        ph_promise *next;
        require(ph_promise_then(last, next_name(), hop, NULL, NULL, &next) == 0);
        ph_promise_release(last);
        last = next;
    }
    ph_promise_release(last);
}

static void queue_immediates(void)
{
    for (long i = 0; i < width; i++)
        require(ph_set_immediate(loop, next_name(), step, NULL, NULL) == 0);
}

static void queue_timers(void)
{
    for (long i = 0; i < width; i++)
        require(ph_set_timeout(loop, "timer", delay_ms(i), step, NULL, NULL) == 0);
}

static void queue_jobs(void)
{
    for (long i = 0; i < width; i++)
        require(ph_queue_work(loop, "job", nothing, step, NULL) == 0);
}

static void run_batches(void (*queue)(void))
{
    queue_batch = queue;
    queue();
    require(ph_loop_run(loop) == 0);
}

static void ticks(void)
{
    run_batches(queue_ticks);
}

static void hops(void)
{
    run_batches(queue_hops);
}

static void linked_hops(void)
{
    run_batches(queue_linked_hops);
}

static void immediates(void)
{
    run_batches(queue_immediates);
}

static void fired_timers(void)
{
    run_batches(queue_timers);
}

static void jobs(void)
{
    run_batches(queue_jobs);
}

static void cancelled_timers(void)
{
    ph_timer **timers = calloc(width, sizeof(ph_timer *));
    require(timers);
    for (; done < total; done += width) {
        for (long i = 0; i < width; i++)
            require(ph_set_timeout(loop, "timer", delay_ms(i), step, NULL, &timers[i]) == 0);
        for (long i = 0; i < width; i++) {
            ph_timer_clear(timers[i]);
            ph_timer_release(timers[i]);
        }
    }
    free(timers);
}

static void count_iteration(void *arg)
{
    (void)arg;
    if (++done == total)
        ph_hook_close(idle, NULL);
}

static void iterations(void)
{
    require(ph_hook_start(loop, PH_PHASE_IDLE, "idle", count_iteration, NULL, &idle) == 0);
    require(ph_loop_run(loop) == 0);
}

int main(int argc, char **argv)
{
    static const struct kind kinds[] = {
        {"tick", ticks},
        {"then", hops},
        {"await", hops},
        {"linked", linked_hops},
        {"immediate", immediates},
        {"fire", fired_timers},
        {"cancel", cancelled_timers},
        {"pool", jobs},
        {"iteration", iterations},
        {NULL, NULL},
    };
    require(ph_loop_new(0, &loop) == 0 && ph_promise_new(loop, "fulfilled", &fulfilled) == 0);
    ph_promise_resolve(fulfilled, NULL);
    measure(kinds, argc, argv);
    ph_loop_free(loop);
    return 0;
}
