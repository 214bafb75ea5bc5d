/* Scenarios on a machine so slow that a timer is overdue before the call that sets it returns. */
#include "base/buffer.h"
#include "base/clock.h"
#include "scenario/run.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

/* Each reading takes 2 ms. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    struct timespec pause = ns_timespec(2 * NS_PER_MS);
    nanosleep(&pause, NULL);
    return (int)syscall(SYS_clock_gettime, clock_id, tp);
}

static int keep_output(const struct step *step, void *arg)
{
    if (step->kind == STEP_LOG)
        assert_true(buffer_append(arg, step->text));
    return 0;
}

static void assert_output(enum model model, const char *source, const char *expected)
{
    struct program program;
    struct run_result result;
    struct buffer output = {0};
    assert_int_equal(program_parse(span_of(source), &program, &result.error), 0);
    run_alone(&program,
              &(struct run_options){.model = model, .on_step = keep_output, .arg = &output},
              &result);
    assert_int_equal(result.status, RUN_OK);
    assert_int_equal(output.length, strlen(expected));
    assert_memory_equal(output.data, expected, output.length);
    buffer_free(&output);
    program_free(&program);
}

static void an_overdue_top_level_timer_runs_in_the_first_pass(void **state)
{
    (void)state;
    const char *source = "setImmediate\n log B\nsetTimeout 0\n log A";
    assert_output(MODEL_NODE, source, "AB");
    assert_output(MODEL_NODE10, source, "AB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overdue_top_level_timer_runs_in_the_first_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
