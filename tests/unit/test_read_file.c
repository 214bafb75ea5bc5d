#include <errno.h>
#include <phased/file.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

struct outcome {
    int error;
    char *data;
    size_t length;
};

static char folder[] = "/tmp/phased-read-XXXXXX";

static int enter_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_folder(void **state)
{
    (void)state;
    unlink("file");
    unlink("fifo");
    return rmdir(folder);
}

static void keep(int error, char *data, size_t length, void *arg)
{
    *(struct outcome *)arg = (struct outcome){error, data, length};
}

static struct outcome read_now(const char *path, size_t max_length)
{
    struct outcome outcome = {.error = 1};
    ph_loop *loop;
    assert_int_equal(ph_loop_new(1, &loop), 0);
    assert_int_equal(ph_read_file(loop, "read", path, max_length, keep, &outcome), 0);
    assert_int_equal(outcome.error, 1);
    assert_int_equal(ph_loop_run(loop), 0);
    ph_loop_free(loop);
    assert_true((outcome.error == 0) == (outcome.data != NULL));
    return outcome;
}

static void files_are_read_whole_up_to_the_limit(void **state)
{
    (void)state;
    static char content[200001];
    for (size_t i = 0; i < sizeof content; i++)
        content[i] = (char)(i % 251);
    for (size_t length = 0; length <= sizeof content; length += sizeof content) {
        FILE *file = fopen("file", "w");
        assert_int_equal(fwrite(content, 1, length, file), length);
        assert_int_equal(fclose(file), 0);
        struct outcome outcome = read_now("file", length);
        assert_int_equal(outcome.length, length);
        assert_memory_equal(outcome.data, content, length);
        assert_memory_equal(outcome.data + length, "", 1);
        free(outcome.data);
    }
    assert_int_equal(read_now("file", sizeof content - 1).error, -EFBIG);
}

static void a_file_whose_size_reads_zero_still_has_content(void **state)
{
    (void)state;
    struct outcome outcome = read_now("/proc/self/status", SIZE_MAX);
    assert_memory_equal(outcome.data, "Name:", 5);
    free(outcome.data);
}

static void other_things_are_refused_without_blocking(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_int_equal(read_now("fifo", SIZE_MAX).error, -EINVAL);
    assert_int_equal(read_now(".", SIZE_MAX).error, -EISDIR);
    assert_int_equal(read_now("missing", SIZE_MAX).error, -ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_read_whole_up_to_the_limit),
        cmocka_unit_test(a_file_whose_size_reads_zero_still_has_content),
        cmocka_unit_test(other_things_are_refused_without_blocking),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
