/* What only the C API shows: values, errors and references. tests/ordering has the hop counts. */
#include "loop/promise.h"
#include "loop_fixture.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void note_value(ph_promise *next, void *value, void *arg)
{
    buffer_printf(&seen, "%s ", value ? (char *)value : "null");
    ph_promise_resolve(next, arg);
}

static void note_error(ph_promise *next, int error, void *arg)
{
    (void)next, (void)arg;
    buffer_printf(&seen, "error%d ", error);
}

static void note_finally(ph_promise *next, void *arg)
{
    buffer_printf(&seen, "finally ");
    ph_promise_resolve(next, arg);
}

static void note_unhandled(const char *name, int error, void *arg)
{
    (void)arg;
    buffer_printf(&seen, "unhandled:%s%d ", name, error);
}

static ph_promise *pending(const char *name)
{
    ph_promise *promise;
    assert_int_equal(ph_promise_new(loop, name, &promise), 0);
    return promise;
}

/* Notes the outcome, and releases the promise. */
static void watch(ph_promise *promise)
{
    assert_int_equal(ph_promise_then(promise, "watch", note_value, note_error, NULL, NULL), 0);
    ph_promise_release(promise);
}

static void run_and_expect(const char *expected)
{
    assert_int_equal(ph_loop_run(loop), 0);
    assert_true(buffer_append(&seen, SPAN("")));
    assert_string_equal(seen.data, expected);
    buffer_free(&seen);
}

static void values_pass_through_catch_and_finally(void **state)
{
    (void)state;
    ph_promise *chain[4] = {pending("first")};
    assert_int_equal(ph_promise_then(chain[0], "then", note_value, NULL, "b", &chain[1]), 0);
    assert_int_equal(ph_promise_then(chain[1], "catch", NULL, note_error, NULL, &chain[2]), 0);
    assert_int_equal(ph_promise_finally(chain[2], "finally", note_finally, "lost", &chain[3]), 0);
    watch(chain[3]);
    ph_promise_resolve(chain[1], "too early");
    ph_promise_resolve(chain[0], "a");
    ph_promise_reject(chain[0], -EIO);
    assert_int_equal(seen.length, 0);
    run_and_expect("a finally b ");
    assert_string_equal(ph_promise_value(chain[2]), "b");
}

static void errors_pass_through_then_and_followers(void **state)
{
    (void)state;
    ph_promise *source = pending("source");
    ph_promise *follower = pending("follower");
    ph_promise *next;
    assert_int_equal(ph_promise_then(source, "then", note_value, NULL, NULL, &next), 0);
    ph_promise_follow(follower, next);
    ph_promise_resolve(follower, "too late");
    watch(follower);
    ph_promise_reject(source, -ENOENT);
    run_and_expect("error-2 ");
    assert_null(ph_promise_value(next));

    ph_promise *own_leader = pending("own leader");
    ph_promise_follow(own_leader, own_leader);
    watch(own_leader);
    run_and_expect("error-35 ");
}

static void all_waits_and_race_takes_the_first(void **state)
{
    (void)state;
    ph_promise *inputs[] = {pending("slow"), pending("fast")};
    ph_promise *result;
    assert_int_equal(ph_promise_all(inputs, 0, "none", &result), -EINVAL);
    assert_int_equal(ph_promise_all(inputs, 2, "all", &result), 0);
    watch(result);
    assert_int_equal(ph_promise_race(inputs, 2, "race", &result), 0);
    watch(result);
    ph_promise_resolve(inputs[1], "fast");
    run_and_expect("fast ");
    ph_promise_resolve(inputs[0], "slow");
    run_and_expect("null ");
}

static void handle_from_a_tick(void *promise)
{
    watch(promise);
}

static void a_rejection_is_unhandled_only_after_the_drain(void **state)
{
    (void)state;
    assert_int_equal(ph_on_unhandled_rejection(loop, note_unhandled, NULL), 0);
    ph_promise *saved = pending("saved");
    ph_promise *lost = pending("lost");
    ph_promise_reject(lost, -EIO);
    ph_promise_release(lost);
    ph_promise_reject(saved, -EPERM);
    assert_int_equal(ph_next_tick(loop, "tick", handle_from_a_tick, saved), 0);
    run_and_expect("error-1 unhandled:lost-5 ");
}

/* Returns the last of a chain that is too long for the stack to hold a frame per link. */
static ph_promise *long_chain(ph_promise *first)
{
    ph_promise *last = ph_promise_hold(first);
    for (int i = 0; i < 200000; i++) {
        ph_promise *previous = last;
        assert_int_equal(ph_promise_then(previous, "link", NULL, NULL, NULL, &last), 0);
        ph_promise_release(previous);
    }
    return last;
}

static void long_chains_settle_and_are_freed_without_recursion(void **state)
{
    (void)state;
    struct promise_owner owner;
    promise_owner_init(&owner, loop, note_unhandled, NULL);
    ph_promise *first = promise_new(&owner, "settled");
    watch(long_chain(first));
    ph_promise_resolve(first, "end");
    ph_promise_release(first);
    run_and_expect("end ");
    assert_int_equal(owner.count, 0);

    first = promise_new(&owner, "abandoned");
    watch(long_chain(first));
    ph_promise_release(first);
    assert_int_equal(owner.count, 0);
    run_and_expect("");
    promise_owner_clear(&owner);
}

static void note_own_value(ph_promise *next, void *value, void *arg)
{
    (void)value;
    note_value(next, ph_promise_value(next), arg);
}

static void a_reused_promise_keeps_nothing(void **state)
{
    (void)state;
    for (int round = 0; round < 3; round++) {
        ph_promise *chain[4] = {pending("first")};
        assert_null(ph_promise_value(chain[0]));
        ph_promise_resolve(chain[0], "input");
        assert_int_equal(ph_promise_finally(chain[0], "noted", note_finally, NULL, &chain[1]), 0);
        assert_int_equal(ph_promise_finally(chain[1], "empty", NULL, "unused", &chain[2]), 0);
        assert_int_equal(ph_promise_then(chain[2], "own", note_own_value, NULL, "own", &chain[3]),
                         0);
        assert_null(ph_promise_value(chain[1]));
        watch(ph_promise_hold(chain[3]));
        run_and_expect("finally null own ");
        assert_string_equal(ph_promise_value(chain[2]), "input");
        for (size_t i = 0; i < COUNT_OF(chain); i++)
            ph_promise_release(chain[i]);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, make_loop, free_loop)
    const struct CMUnitTest tests[] = {
        TEST(values_pass_through_catch_and_finally),
        TEST(errors_pass_through_then_and_followers),
        TEST(all_waits_and_race_takes_the_first),
        TEST(a_rejection_is_unhandled_only_after_the_drain),
        TEST(long_chains_settle_and_are_freed_without_recursion),
        TEST(a_reused_promise_keeps_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
