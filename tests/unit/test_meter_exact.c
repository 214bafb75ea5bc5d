/* The meter, on a clock that only the callbacks move. */
#include "loop/meter/read.h"
#include "loop/task.h"
#include "loop_fixture.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static uint64_t now = NS_PER_S;
static uint64_t quick = 10, slow = 60 * NS_PER_MS;

/* Takes the place of libc's for the loop's code in this program. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    (void)clock_id;
    *tp = ns_timespec(now);
    return 0;
}

static void spend(void *ns)
{
    now += *(uint64_t *)ns;
}

static void queue(ph_phase phase, const char *name, ph_fn *fn, uint64_t *ns, int count)
{
    while (count-- > 0) {
        if (phase == PH_PHASE_CHECK)
            assert_int_equal(ph_set_immediate(loop, name, fn, ns, NULL), 0);
        else if (phase == PH_PHASE_NEXT_TICK)
            assert_int_equal(ph_next_tick(loop, name, fn, ns), 0);
        else
            assert_int_equal(ph_queue_microtask(loop, name, fn, ns), 0);
    }
}

static void assert_named(ph_phase phase, const char *name, uint64_t calls, uint64_t ns)
{
    const struct meter *meter = loop_meter(loop);
    const struct callback_figures *named = meter->names;
    while (named->phase != phase || strcmp(named->name, name) != 0)
        assert_true(++named < meter->names + meter->name_count);
    assert_int_equal(counter_get(&named->calls), calls);
    assert_int_equal(counter_get(&named->ns), ns);
}

static void totals_by_name_and_phase_are_exact(void **state)
{
    (void)state;
    static const ph_phase phases[] = {PH_PHASE_NEXT_TICK, PH_PHASE_MICROTASK, PH_PHASE_CHECK};
    uint64_t other = 7;
    for (size_t i = 0; i < COUNT_OF(phases); i++) {
        queue(phases[i], "a", spend, &quick, 5000);
        queue(phases[i], "b", spend, &other, 3);
        queue(phases[i], "a", spend, &quick, 5000);
    }
    assert_int_equal(ph_loop_run(loop), 0);
    const struct meter *meter = loop_meter(loop);
    for (size_t i = 0; i < COUNT_OF(phases); i++) {
        assert_named(phases[i], "a", 10000, 10000 * quick);
        assert_named(phases[i], "b", 3, 3 * other);
        assert_int_equal(counter_get(&meter->callbacks[phases[i]]), 10003);
        assert_int_equal(counter_get(&meter->account_ns[phases[i]]), 10000 * quick + 3 * other);
    }
}

static size_t stale;

static void spend_and_count_stale(void *ns)
{
    stale += loop_now(loop) != now;
    spend(ns);
}

static void every_callback_sees_when_it_began(void **state)
{
    (void)state;
    uint64_t not_quick = 4 * NS_PER_US;
    stale = 0;
    queue(PH_PHASE_NEXT_TICK, "a", spend_and_count_stale, &quick, 1000);
    queue(PH_PHASE_NEXT_TICK, "b", spend_and_count_stale, &quick, 1000);
    queue(PH_PHASE_NEXT_TICK, "c", spend_and_count_stale, &not_quick, 1000);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_int_equal(stale, 0);
}

static void a_row_that_turns_slow_is_a_stall(void **state)
{
    (void)state;
    struct stall stall;
    stale = 0;
    queue(PH_PHASE_MICROTASK, "turns slow", spend, &quick, 10000);
    queue(PH_PHASE_MICROTASK, "turns slow", spend_and_count_stale, &slow, 200);
    queue(PH_PHASE_MICROTASK, "innocent", spend, &quick, 1);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_int_equal(stale, 0);
    assert_true(meter_take_stall(loop_meter(loop), &stall));
    assert_string_equal(stall.callback, "turns slow");
    assert_int_equal(stall.callback_ns, 10000 * quick + 200 * slow);
    assert_int_equal(stall.callbacks, 10201);
}

static void many_short_callbacks_outweigh_a_longer_one(void **state)
{
    (void)state;
    struct stall stall;
    uint64_t longer = 5 * NS_PER_MS;
    uint64_t shorter = NS_PER_MS;
    queue(PH_PHASE_CHECK, "longer", spend, &longer, 1);
    queue(PH_PHASE_CHECK, "short", spend, &shorter, 200);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_true(meter_take_stall(loop_meter(loop), &stall));
    assert_string_equal(stall.callback, "short");
    assert_int_equal(stall.callbacks, 201);
}

static void note(void *text)
{
    buffer_printf(&seen, "%s ", (char *)text);
}

static void queue_tick(void *arg)
{
    (void)arg;
    assert_int_equal(ph_next_tick(loop, "a", note, "tick"), 0);
}

static void ticks_between_immediates_are_counted_apart(void **state)
{
    (void)state;
    queue(PH_PHASE_CHECK, "a", spend, &quick, 1000);
    for (int i = 0; i < 2; i++) {
        queue(PH_PHASE_CHECK, "a", queue_tick, NULL, 1);
        assert_int_equal(ph_set_immediate(loop, "a", note, "immediate", NULL), 0);
    }
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "tick immediate tick immediate ");
    assert_named(PH_PHASE_CHECK, "a", 1004, 1000 * quick);
    assert_named(PH_PHASE_NEXT_TICK, "a", 2, 0);
}

static void serve_two(void *arg)
{
    (void)arg;
    meter_request(loop_meter(loop), SPAN("GET"), SPAN("/slow"), now);
    spend(&slow);
    meter_request(loop_meter(loop), SPAN("GET"), SPAN("/after"), now);
}

static void a_first_request_is_timed_from_its_callback(void **state)
{
    (void)state;
    struct stall stall;
    queue(PH_PHASE_CHECK, "serve", serve_two, NULL, 1);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_true(meter_take_stall(loop_meter(loop), &stall));
    assert_true(
        span_equals((struct span){stall.request.bytes, stall.request.length}, SPAN("GET /slow")));
}

#define LOOP_TEST(test) cmocka_unit_test_setup_teardown(test, make_loop, free_loop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOOP_TEST(totals_by_name_and_phase_are_exact),
        LOOP_TEST(every_callback_sees_when_it_began),
        LOOP_TEST(a_row_that_turns_slow_is_a_stall),
        LOOP_TEST(many_short_callbacks_outweigh_a_longer_one),
        LOOP_TEST(ticks_between_immediates_are_counted_apart),
        LOOP_TEST(a_first_request_is_timed_from_its_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
