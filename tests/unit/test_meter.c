/* The meter, on a real loop, against faults whose size and place are known. */
#include "loop/meter/read.h"
#include "loop/task.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MS NS_PER_MS

static ph_loop *loop;
static struct meter *meter;
static ph_hook *hook;
static uint64_t spun_cpu;

static int make_meter(void **state)
{
    (void)state;
    int err = ph_loop_new(1, &loop);
    meter = loop_meter(loop);
    hook = NULL;
    return err;
}

static int free_meter(void **state)
{
    (void)state;
    ph_loop_free(loop);
    return 0;
}

static void spin_for(uint64_t ns)
{
    for (uint64_t end = clock_now() + ns; clock_now() < end;)
        continue;
}

static void pause_for(uint64_t ns)
{
    struct timespec time = ns_timespec(ns);
    nanosleep(&time, NULL);
}

/* A loaded machine adds stalls of its own. */
static struct stall longest_stall(void)
{
    struct stall longest = {0};
    for (struct stall stall; meter_take_stall(meter, &stall);)
        if (stall.duration > longest.duration)
            longest = stall;
    return longest;
}

static void every_duration_is_within_a_32nd_of_its_bucket(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < 200000; i++) {
        uint64_t ns = ((uint64_t)nrand48(seed) << 11 ^ (uint64_t)nrand48(seed)) >> i % 42;
        unsigned bucket = histogram_bucket(ns);
        assert_in_range(ns, histogram_floor(bucket), histogram_floor(bucket + 1) - 1);
        assert_in_range(histogram_middle(bucket), ns - ns / 32, ns + ns / 32);
    }
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

static void a_stall_is_cpu_only_if_its_own_work_made_it(void **state)
{
    (void)state;
    uint64_t ns[CAUSE_COUNT];
    assert_int_equal(stall_apportion(300, 305, 4, 50, ns), CAUSE_CPU);
    assert_int_equal(ns[CAUSE_CPU], 300);
    assert_int_equal(stall_apportion(300, 148, 152, 50, ns), CAUSE_CPU); /* a shared CPU */
    assert_int_equal(stall_apportion(300, 98, 202, 50, ns), CAUSE_CPU);
    assert_int_equal(stall_apportion(300, 75, 225, 50, ns), CAUSE_DESCHEDULED);
    assert_int_equal(stall_apportion(90, 44, 46, 50, ns), CAUSE_DESCHEDULED); /* no stall alone */
    assert_int_equal(stall_apportion(300, 100, 80, 50, ns), CAUSE_BLOCKED);
    assert_int_equal(ns[CAUSE_BLOCKED], 120);
    assert_int_equal(stall_apportion(1300, 300, 0, 50, ns), CAUSE_BLOCKED);
    assert_int_equal(stall_apportion(300, 0, 900, 50, ns), CAUSE_DESCHEDULED);
    assert_int_equal(ns[CAUSE_DESCHEDULED], 300);
}

static void spin(void *arg)
{
    (void)arg;
    uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    spin_for(300 * MS);
    spun_cpu = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
    if (hook)
        ph_hook_close(hook, NULL);
}

static void nothing(void *arg)
{
    (void)arg;
}

static int queue_spin(ph_phase phase)
{
    ph_hook *closed;
    switch (phase) {
    case PH_PHASE_TIMERS:
        return ph_set_timeout(loop, "spin", 1, spin, NULL, NULL);
    case PH_PHASE_PENDING:
        return ph_queue_pending(loop, "spin", spin, NULL);
    case PH_PHASE_POLL:
        return ph_queue_work(loop, "spin", nothing, spin, NULL);
    case PH_PHASE_CHECK:
        return ph_set_immediate(loop, "spin", spin, NULL, NULL);
    case PH_PHASE_CLOSE:
        assert_int_equal(ph_hook_start(loop, PH_PHASE_IDLE, "spin", nothing, NULL, &closed), 0);
        ph_hook_close(closed, spin);
        return 0;
    case PH_PHASE_NEXT_TICK:
        return ph_next_tick(loop, "spin", spin, NULL);
    case PH_PHASE_MICROTASK:
        return ph_queue_microtask(loop, "spin", spin, NULL);
    default:
        return ph_hook_start(loop, phase, "spin", spin, NULL, &hook);
    }
}

static void a_first_spin_in_each_phase_is_charged_and_named(void **state)
{
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        assert_int_equal(make_meter(state), 0);
        assert_int_equal(queue_spin(phase), 0);
        assert_int_equal(ph_loop_run(loop), 0);
        struct stall stall = longest_stall();
        assert_int_equal(stall.phase, phase);
        assert_string_equal(stall.callback, "spin");
        assert_in_range(stall.callback_ns, 300 * MS, stall.duration);
        assert_true(counter_get(&meter->account_ns[phase]) >= 300 * MS);
        assert_true(counter_get(&meter->passes[phase].sum) >= 300 * MS);
        /* On a crowded machine the spin does not get its CPU, and the meter must say that. */
        assert_in_range(stall.cause_ns[CAUSE_CPU], spun_cpu - spun_cpu / 100, spun_cpu + 30 * MS);
        if (spun_cpu > stall.duration * 45 / 100)
            assert_int_equal(stall.cause, CAUSE_CPU);
        if (spun_cpu < stall.duration / 5)
            assert_int_not_equal(stall.cause, CAUSE_CPU);
        free_meter(state);
    }
}

static void sleep_long(void *arg)
{
    (void)arg;
    pause_for(200 * MS);
}

static void a_sleeping_callback_is_blocked(void **state)
{
    (void)state;
    assert_int_equal(ph_set_immediate(loop, "sleep", sleep_long, NULL, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    struct stall stall = longest_stall();
    assert_true(stall.cause_ns[CAUSE_BLOCKED] >= 150 * MS);
    /* On a crowded machine, the wait for a CPU afterwards may be the longer part. */
    if (stall.duration < 350 * MS)
        assert_int_equal(stall.cause, CAUSE_BLOCKED);
    assert_true(counter_get(&meter->stalls.ns[stall.cause]) >= 200 * MS);
}

static void tick_until(void *end)
{
    if (clock_now() < *(uint64_t *)end)
        assert_int_equal(ph_next_tick(loop, "chain", tick_until, end), 0);
}

static void a_runaway_tick_chain_is_a_stall(void **state)
{
    (void)state;
    uint64_t end = clock_now() + 200 * MS;
    assert_int_equal(ph_set_immediate(loop, "start", tick_until, &end, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    struct stall stall = longest_stall();
    assert_int_equal(stall.phase, PH_PHASE_NEXT_TICK);
    assert_string_equal(stall.callback, "chain");
}

static void serve_three(void *arg)
{
    *(uint64_t *)arg = meter->now;
    meter_request(meter, SPAN("GET"), SPAN("/before"), meter->now);
    meter_request(meter, SPAN("GET"), SPAN("/slow"), meter->now);
    pause_for(200 * MS);
    meter_request(meter, SPAN("GET"), SPAN("/after"), meter->now);
}

static void serve_two_more(void *began)
{
    meter_request(meter, SPAN("GET"), SPAN("/waited"), *(uint64_t *)began + 50 * MS);
    meter_request(meter, SPAN("GET"), SPAN("/new"), clock_now());
}

static void a_stall_names_its_request_and_counts_those_delayed(void **state)
{
    (void)state;
    uint64_t began;
    assert_int_equal(ph_queue_pending(loop, "serve", serve_three, &began), 0);
    assert_int_equal(ph_set_immediate(loop, "serve", serve_two_more, &began, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    struct stall stall = longest_stall();
    assert_true(
        span_equals((struct span){stall.request.bytes, stall.request.length}, SPAN("GET /slow")));
    uint64_t delayed = 0;
    meter_read_delayed(meter, &stall, &delayed);
    assert_int_equal(delayed, 4);
}

/* Plays a sleep of 200 ms, and then a request that arrived `offset` after the sleep began. */
static struct stall after_a_long_sleep(int64_t offset, bool woken_by_post, bool overdue)
{
    meter_run_begin(meter, clock_now());
    meter_phase_begin(meter, PH_PHASE_POLL);
    meter_wait_begin(meter, clock_now(), overdue ? meter->now + 10 * MS : UINT64_MAX);
    uint64_t arrived_at = meter->now + offset;
    pause_for(200 * MS);
    meter_wait_end(meter, clock_now());
    meter_callback_begin(meter, PH_PHASE_POLL, "read");
    if (woken_by_post)
        meter_event_arrived(meter, meter->now);
    meter_request(meter, SPAN("GET"), SPAN("/"), offset ? arrived_at : meter->now);
    meter_callback_end(meter, clock_now());
    meter_run_end(meter, clock_now());
    return longest_stall();
}

static void a_sleep_is_a_stall_only_if_events_were_waiting(void **state)
{
    (void)state;
    counter_set(&meter->stalls.threshold, 150 * MS);
    struct stall stall = after_a_long_sleep(10 * MS, false, false);
    assert_true(stall.duration >= 190 * MS);
    assert_string_equal(stall.callback, STALL_IN_WAIT);
    assert_int_not_equal(stall.cause, CAUSE_CPU);
    assert_true(after_a_long_sleep(0, false, true).duration >= 190 * MS);

    assert_int_equal(after_a_long_sleep(0, false, false).duration, 0);
    assert_int_equal(after_a_long_sleep(10 * MS, true, false).duration, 0);
    assert_int_equal(after_a_long_sleep(-(int64_t)NS_PER_S * 5, false, false).duration, 0);
}

static uint64_t sum_of(const uint64_t *values, size_t from, size_t to)
{
    uint64_t sum = 0;
    while (from < to)
        sum += values[from++];
    return sum;
}

static void waking_late_is_lag_even_short_of_a_stall(void **state)
{
    (void)state;
    uint64_t lag[HISTOGRAM_BUCKETS];
    counter_set(&meter->stalls.threshold, 60 * NS_PER_S);
    assert_int_equal(after_a_long_sleep(10 * MS, false, false).duration, 0);
    meter_read_lag(meter, clock_now(), lag);
    assert_true(sum_of(lag, 1, HISTOGRAM_BUCKETS) >= 189 * MS);
    assert_true(lag[0] >= 10 * MS);
}

static void a_reading_includes_the_span_in_progress(void **state)
{
    (void)state;
    uint64_t accounts[ACCOUNT_COUNT];
    uint64_t lag[HISTOGRAM_BUCKETS];
    meter_read_lag(meter, meter->born_at + NS_PER_S, lag);
    assert_int_equal(lag[0], NS_PER_S);

    meter_run_begin(meter, clock_now());
    meter_callback_begin(meter, PH_PHASE_CHECK, "stuck");
    uint64_t half = UINT64_C(1) << 30;
    uint64_t then = meter->now + 2 * half;
    meter_read_accounts(meter, then, accounts);
    assert_int_equal(accounts[PH_PHASE_CHECK], 2 * half);
    assert_int_equal(sum_of(accounts, 0, ACCOUNT_COUNT), then - meter->born_at);
    meter_read_lag(meter, then, lag);
    assert_int_equal(sum_of(lag, histogram_bucket(half), HISTOGRAM_BUCKETS), half);
    assert_int_equal(sum_of(lag, 0, HISTOGRAM_BUCKETS), then - meter->born_at);
    assert_string_equal(meter_running(meter), "stuck");
    meter_run_end(meter, clock_now());
    assert_int_equal(meter_stuck_for(meter), 0);
}

static void names_are_bounded_but_a_stall_keeps_its_own(void **state)
{
    (void)state;
    static char names[1000][16];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(names[i], sizeof names[i], "name %zu", i / 2);
        assert_int_equal(ph_queue_work(loop, names[i], nothing, NULL, NULL), 0);
    }
    assert_int_equal(ph_queue_work(loop, "late", nothing, sleep_long, NULL), 0);
    assert_int_equal(loop_pool_load(loop).queued, COUNT_OF(names));
    assert_int_equal(ph_loop_run(loop), 0);
    assert_int_equal(meter->name_count, COUNT_OF(meter->names));
    assert_int_equal(counter_get(&meter->names[PHASE_COUNT].calls), 2);
    assert_non_null(meter_operation(meter, OPERATIONS_MAX));
    assert_null(meter_operation(meter, OPERATIONS_MAX + 1));
    struct stall stall;
    do
        assert_true(meter_take_stall(meter, &stall));
    while (strcmp(stall.callback, "late") != 0);
}

static void *record_many(void *arg)
{
    for (uint64_t i = 1; i <= 200000; i++)
        recorder_add(arg, (struct trace_span){i, i % 1000, NULL, TRACE_PHASE, (unsigned)i});
    return NULL;
}

static void the_recorder_never_gives_a_torn_span(void **state)
{
    (void)state;
    static struct trace_span spans[RING_COUNT * RING_SPANS];
    recorder_add(&meter->recorder, (struct trace_span){0, NS_PER_S, "long", TRACE_CALLBACK, 0});
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, record_many, &meter->recorder), 0);
    do {
        size_t count = recorder_read(&meter->recorder, RING_SPANS, spans);
        for (size_t i = 0; i + 1 < count; i++)
            assert_true(spans[i].start == spans[i].place &&
                        spans[i].start % 1000 == spans[i].duration);
        assert_string_equal(spans[count - 1].name, "long");
    } while (spans[0].start < 200000);
    assert_int_equal(pthread_join(writer, NULL), 0);
}

static void an_unwatched_meter_still_counts_every_stall(void **state)
{
    (void)state;
    counter_set(&meter->stalls.threshold, 0);
    for (int i = 0; i < 100; i++)
        assert_int_equal(ph_loop_run(loop), 0);
    uint64_t counted = 0;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        counted += counter_get(&meter->stalls.count[cause]);
    assert_int_equal(counted, 100);
    assert_int_equal(counter_get(&meter->stalls.queued), STALL_QUEUE_LENGTH);
    assert_true(meter_watch(meter) >= 0);
    assert_int_equal(meter_watch(meter), -EBUSY);
}

#define WITH_METER(test) cmocka_unit_test_setup_teardown(test, make_meter, free_meter)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_duration_is_within_a_32nd_of_its_bucket),
        cmocka_unit_test(a_stall_is_cpu_only_if_its_own_work_made_it),
        cmocka_unit_test(a_first_spin_in_each_phase_is_charged_and_named),
        WITH_METER(a_sleeping_callback_is_blocked),
        WITH_METER(a_runaway_tick_chain_is_a_stall),
        WITH_METER(a_stall_names_its_request_and_counts_those_delayed),
        WITH_METER(a_sleep_is_a_stall_only_if_events_were_waiting),
        WITH_METER(waking_late_is_lag_even_short_of_a_stall),
        WITH_METER(a_reading_includes_the_span_in_progress),
        WITH_METER(names_are_bounded_but_a_stall_keeps_its_own),
        WITH_METER(the_recorder_never_gives_a_torn_span),
        WITH_METER(an_unwatched_meter_still_counts_every_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
