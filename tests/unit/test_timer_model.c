/* The timer lists against a plain model of Node's rules, on a clock that the test moves. */
#include "loop/loop.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { TIMERS = 64, DELAYS = 24, STEPS = 600, SEEDS = 100, FIRED_MAX = 2 * TIMERS };

static uint64_t now_ms = 1000;

/* Takes the place of libc's for the loop's code in this program. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    (void)clock_id;
    *tp = ns_timespec(now_ms * NS_PER_MS);
    return 0;
}

static struct model_timer {
    ph_timer *real;
    uint64_t start, position; /* in its list */
    unsigned delay;
    bool armed, cleared, repeats, unreferenced;
} timers[TIMERS];

static struct model_list {
    uint64_t expiry, id;
    bool exists;
} lists[DELAYS + 1];

static uint64_t sequence;
static struct model_timer *fired[FIRED_MAX];
static size_t fired_count;

static struct model_timer *model_head(unsigned delay)
{
    struct model_timer *head = NULL;
    for (struct model_timer *timer = timers; timer < timers + TIMERS; timer++)
        if (timer->armed && timer->delay == delay && (!head || timer->position < head->position))
            head = timer;
    return head;
}

/* Returns its delay, or 0. */
static unsigned model_first_list(void)
{
    unsigned first = 0;
    for (unsigned delay = 1; delay <= DELAYS; delay++) {
        const struct model_list *list = &lists[delay];
        if (list->exists && (!first || list->expiry < lists[first].expiry ||
                             (list->expiry == lists[first].expiry && list->id < lists[first].id)))
            first = delay;
    }
    return first;
}

static void model_arm(struct model_timer *timer)
{
    timer->armed = true;
    timer->start = now_ms;
    timer->position = sequence++;
    if (!lists[timer->delay].exists)
        lists[timer->delay] = (struct model_list){now_ms + timer->delay, sequence++, true};
}

static void note_fired(void *timer)
{
    assert_true(fired_count < FIRED_MAX);
    fired[fired_count++] = timer;
}

static void run_and_compare(ph_loop *loop)
{
    fired_count = 0;
    timers_run(loop, now_ms * NS_PER_MS);
    size_t expected = 0;
    for (unsigned delay; (delay = model_first_list()) && lists[delay].expiry <= now_ms;) {
        struct model_timer *head = model_head(delay);
        if (!head) {
            lists[delay].exists = false;
        } else if (head->start + delay > now_ms) {
            lists[delay] = (struct model_list){head->start + delay, sequence++, true};
        } else {
            assert_ptr_equal(fired[expected++], head);
            head->armed = false;
            if (head->repeats)
                model_arm(head);
        }
    }
    assert_int_equal(fired_count, expected);
}

static void clear(struct model_timer *timer)
{
    ph_timer_clear(timer->real);
    bool was_armed = timer->armed;
    timer->armed = false;
    timer->cleared = true;
    if (was_armed && !timer->unreferenced && !model_head(timer->delay))
        lists[timer->delay].exists = false;
}

static void replace(ph_loop *loop, struct model_timer *timer, unsigned delay, bool repeats)
{
    if (timer->real)
        clear(timer);
    ph_timer_release(timer->real);
    *timer = (struct model_timer){.delay = delay ? delay : 1, .repeats = repeats};
    int err = (repeats ? ph_set_interval : ph_set_timeout)(loop, "timer", delay, note_fired, timer,
                                                           &timer->real);
    assert_int_equal(err, 0);
    model_arm(timer);
}

static void random_step(ph_loop *loop, unsigned short seed[3])
{
    struct model_timer *timer = &timers[nrand48(seed) % TIMERS];
    long action = timer->real ? nrand48(seed) % 8 : 0;
    if (action <= 1) {
        unsigned delay = (unsigned)(nrand48(seed) % (DELAYS + 1));
        replace(loop, timer, delay, nrand48(seed) % 4 == 0);
    } else if (action == 2) {
        clear(timer);
    } else if (action == 3) {
        ph_timer_refresh(timer->real);
        if (!timer->cleared)
            model_arm(timer);
    } else if (action == 4) {
        timer->unreferenced = !timer->unreferenced;
        (timer->unreferenced ? ph_timer_unref : ph_timer_ref)(timer->real);
    } else if (action <= 6) {
        now_ms += (uint64_t)(nrand48(seed) % 6);
    } else {
        run_and_compare(loop);
    }
}

static void timers_follow_the_model(void **state)
{
    (void)state;
    for (unsigned run = 0; run < SEEDS; run++) {
        unsigned short seed[3] = {1, (unsigned short)run, 2};
        ph_loop *loop;
        assert_int_equal(ph_loop_new(0, &loop), 0);
        memset(timers, 0, sizeof timers);
        memset(lists, 0, sizeof lists);
        for (int step = 0; step < STEPS; step++) {
            random_step(loop, seed);
            unsigned first = model_first_list();
            assert_int_equal(timers_deadline(&loop->timers),
                             first ? lists[first].expiry * NS_PER_MS : NEVER);
            size_t keeping_alive = 0;
            for (size_t i = 0; i < TIMERS; i++)
                keeping_alive += timers[i].armed && !timers[i].unreferenced;
            assert_int_equal(loop->refs, keeping_alive);
        }
        ph_loop_free(loop);
    }
}

static void count_in_order(void *delay)
{
    assert_int_equal(*(uint32_t *)delay, ++fired_count * 1024);
}

static void many_delays_share_their_lists_and_fire_in_order(void **state)
{
    (void)state;
    static uint32_t delays[5000];
    ph_loop *loop;
    assert_int_equal(ph_loop_new(0, &loop), 0);
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        delays[i] = (uint32_t)(1 + i * 7919 % COUNT_OF(delays)) * 1024;
        assert_int_equal(ph_set_timeout(loop, "kept", delays[i], count_in_order, &delays[i], NULL),
                         0);
    }
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        ph_timer *timer;
        assert_int_equal(ph_set_timeout(loop, "cleared", delays[i], NULL, NULL, &timer), 0);
        assert_int_equal(loop->timers.by_delay.count, COUNT_OF(delays));
        ph_timer_clear(timer);
        ph_timer_release(timer);
    }
    fired_count = 0;
    now_ms += COUNT_OF(delays) * 1024;
    timers_run(loop, now_ms * NS_PER_MS);
    assert_int_equal(fired_count, COUNT_OF(delays));
    assert_int_equal(loop->timers.by_delay.count, 0);
    ph_loop_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_follow_the_model),
        cmocka_unit_test(many_delays_share_their_lists_and_fire_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
