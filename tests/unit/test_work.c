/* Pool work that can be cancelled, and name lookup. The loop has one pool thread. */
#include "loop_fixture.h"

#include <errno.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static sem_t started, may_end;

static void hold_the_pool(void *arg)
{
    (void)arg;
    sem_post(&started);
    sem_wait(&may_end);
}

static void must_not_run(void *arg)
{
    (void)arg;
    fail();
}

static void note_done(int error, void *label)
{
    buffer_printf(&seen, "%s %s;", (const char *)label, error == -ECANCELED ? "cancelled" : "done");
    sem_post(&may_end);
}

static void note_addresses(int error, const char *const *addresses, size_t count, void *expected)
{
    assert_int_equal(error, *(int *)expected);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&seen, "%s;", addresses[i]);
    buffer_printf(&seen, "|");
}

static ph_work *occupy_the_pool(void)
{
    ph_work *running;
    sem_init(&started, 0, 0);
    sem_init(&may_end, 0, 0);
    assert_int_equal(ph_work_submit(loop, "w", hold_the_pool, note_done, "running", &running), 0);
    sem_wait(&started);
    return running;
}

static void only_waiting_work_is_cancelled(void **state)
{
    (void)state;
    ph_work *running = occupy_the_pool();
    ph_work *waiting;
    assert_int_equal(ph_work_submit(loop, "w", must_not_run, note_done, "waiting", &waiting), 0);
    assert_int_equal(ph_work_cancel(running), -EBUSY);
    assert_int_equal(ph_work_cancel(waiting), 0);
    assert_int_equal(ph_work_cancel(waiting), -EALREADY);
    assert_null(seen.data);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "waiting cancelled;running done;");
}

static void a_lookup_is_cancelled_like_other_work(void **state)
{
    (void)state;
    occupy_the_pool();
    ph_work *lookup;
    int expected = -ECANCELED;
    assert_int_equal(ph_resolve(loop, "r", "localhost", 0, note_addresses, &expected, &lookup), 0);
    assert_int_equal(ph_work_cancel(lookup), 0);
    sem_post(&may_end);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "|running done;");
}

/* The sanitizer reports whatever is not freed. */
static void freeing_the_loop_frees_work_and_runs_no_callback(void **state)
{
    (void)state;
    occupy_the_pool();
    ph_work *cancelled;
    assert_int_equal(ph_work_submit(loop, "w", must_not_run, note_done, "w", &cancelled), 0);
    assert_int_equal(ph_resolve(loop, "r", "::1", 0, note_addresses, NULL, NULL), 0);
    assert_int_equal(ph_work_cancel(cancelled), 0);
    sem_post(&may_end);
    ph_loop_free(loop);
    loop = NULL;
    assert_null(seen.data);
}

/* None of these needs a name server. */
static void names_resolve_to_addresses_as_text(void **state)
{
    (void)state;
    int found = 0;
    int missing = -ENOENT;
    assert_int_equal(ph_resolve(loop, "r", "192.0.2.7", 0, note_addresses, &found, NULL), 0);
    assert_int_equal(ph_resolve(loop, "r", "0::1", 0, note_addresses, &found, NULL), 0);
    assert_int_equal(ph_resolve(loop, "r", "::1", 443, note_addresses, &found, NULL), 0);
    assert_int_equal(ph_resolve(loop, "r", "", 0, note_addresses, &missing, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "192.0.2.7;|::1;|[::1]:443;||");
    assert_int_equal(ph_resolve(loop, "r", "localhost", 80, note_addresses, &found, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_non_null(strstr(seen.data, "127.0.0.1:80;"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_loop, free_loop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_waiting_work_is_cancelled),
        TEST(a_lookup_is_cancelled_like_other_work),
        TEST(freeing_the_loop_frees_work_and_runs_no_callback),
        TEST(names_resolve_to_addresses_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
