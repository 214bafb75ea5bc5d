/* libuv's side of loop.py. Its handles come from one array, which is its cheapest way. */
#include "bench.h"

#include <uv.h>

static uv_loop_t loop;
static uv_timer_t *timers;
static uv_work_t *requests;

static void start_timers(void);

static void count_closed(uv_handle_t *timer)
{
    (void)timer;
    if (batch_finished())
        start_timers();
}

/* A handle's memory is free for another only after its close callback. */
static void close_timer(uv_timer_t *timer)
{
    uv_close((uv_handle_t *)timer, count_closed);
}

static bool cancelling;

static void start_timers(void)
{
    for (long i = 0; i < width; i++)
        require(uv_timer_init(&loop, &timers[i]) == 0 &&
                uv_timer_start(&timers[i], close_timer, delay_ms(i), 0) == 0);
    for (long i = 0; cancelling && i < width; i++)
        close_timer(&timers[i]);
}

static void fired_timers(void)
{
    require((timers = malloc(width * sizeof *timers)));
    uv_update_time(&loop);
    start_timers();
    uv_run(&loop, UV_RUN_DEFAULT);
    free(timers);
}

static void cancelled_timers(void)
{
    cancelling = true;
    fired_timers();
}

static void nothing(uv_work_t *request)
{
    (void)request;
}

static void queue_jobs(void);

static void count_job(uv_work_t *request, int status)
{
    (void)request, (void)status;
    if (batch_finished())
        queue_jobs();
}

static void queue_jobs(void)
{
    for (long i = 0; i < width; i++)
        require(uv_queue_work(&loop, &requests[i], nothing, count_job) == 0);
}

static void jobs(void)
{
    require((requests = malloc(width * sizeof *requests)));
    queue_jobs();
    uv_run(&loop, UV_RUN_DEFAULT);
    free(requests);
}

static void count_iteration(uv_idle_t *idle)
{
    if (++done == total)
        uv_close((uv_handle_t *)idle, NULL);
}

static void iterations(void)
{
    uv_idle_t idle;
    require(uv_idle_init(&loop, &idle) == 0 && uv_idle_start(&idle, count_iteration) == 0);
    uv_run(&loop, UV_RUN_DEFAULT);
}

int main(int argc, char **argv)
{
    static const struct kind kinds[] = {
        {"fire", fired_timers}, {"cancel", cancelled_timers},
        {"pool", jobs},         {"iteration", iterations},
        {NULL, NULL},
    };
    require(uv_loop_init(&loop) == 0);
    measure(kinds, argc, argv);
    return 0;
}
