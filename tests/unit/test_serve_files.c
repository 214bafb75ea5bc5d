/* phased/files.h, as a program uses it: beside a handler of its own. */
#include "base/clock.h"
#include "base/whole_file.h"
#include "loop_fixture.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <phased/files.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

static char root[] = "/tmp/phased-files-XXXXXX";
static char page[sizeof root + sizeof "/index.html"];

static int make_root(void **state)
{
    (void)state;
    if (!mkdtemp(root))
        return -1;
    snprintf(page, sizeof page, "%s/index.html", root);
    FILE *file = fopen(page, "w");
    return !file || fputs("the page", file) < 0 || fclose(file) != 0;
}

static int remove_root(void **state)
{
    (void)state;
    return unlink(page) || rmdir(root);
}

static void handle(ph_request *request, void *files)
{
    assert_int_equal(ph_response_header(request, "X-Program", "mine"), 0);
    if (strcmp(ph_request_path(request), "/api") == 0)
        assert_int_equal(ph_respond(request, 200, NULL, "answer", 6), 0);
    else
        ph_serve_files(request, files);
}

static void stop(void *arg)
{
    (void)arg;
    ph_loop_stop(loop);
}

static int keep(struct span chunk, void *arg)
{
    return buffer_append(arg, chunk) ? 0 : -ENOMEM;
}

/* Leaves the whole response in `seen`. */
static void get(const ph_http_server *server, const char *path, const char *headers)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(ph_http_port(server)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_true(dprintf(fd, "GET %s HTTP/1.0\r\n%s\r\n", path, headers) > 0);
    assert_int_equal(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    buffer_free(&seen);
    for (uint64_t since = clock_now(); read_chunks(fd, keep, &seen) == -EAGAIN;) {
        assert_true(clock_now() - since < 30 * NS_PER_S);
        assert_int_equal(ph_set_timeout(loop, "stop", 1, stop, NULL, NULL), 0);
        assert_int_equal(ph_loop_run(loop), 0);
    }
    close(fd);
}

static void assert_seen(const char *text)
{
    if (!seen.data || !strstr(seen.data, text))
        fail_msg("no \"%s\" in:\n%s", text, seen.data);
}

static void free_files(void *files)
{
    ph_files_free(files);
}

static void one_handler_serves_an_api_and_files(void **state)
{
    (void)state;
    const char *const settings[] = {"fallback = /index.html", " Header=X-Site: yes",
                                    "cache-size = 1M", NULL};
    ph_files *files = NULL;
    ph_http_server *server = NULL;
    assert_int_equal(ph_files_new(loop, root, settings, &files), 0);
    assert_int_equal(ph_http_listen(loop, "request", "127.0.0.1:0", handle, files, &server), 0);
    get(server, "/api", "");
    assert_seen("\r\n\r\nanswer");
    for (int round = 0; round < 2; round++) {
        get(server, round ? "/some/route" : "/", "");
        assert_seen("\r\n\r\nthe page");
        assert_seen("X-Site: yes\r\n");
        assert_seen("X-Program: mine\r\n");
    }
    get(server, "/index.html", "Range: bytes=4-\r\n");
    assert_seen("\r\n\r\npage");
    assert_seen("X-Program: mine\r\n");
    get(server, "/absent.js", "");
    assert_seen(" 404 ");
    assert_seen("X-Program: mine\r\n");
    ph_http_close(server, free_files);
    assert_int_equal(ph_loop_run(loop), 0);
}

static void bad_settings_and_roots_are_refused(void **state)
{
    (void)state;
    ph_files *files = NULL;
    const char *const bad[] = {"fallback", "no-such = 1", "cache-size = much", "compress = maybe"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(ph_files_new(loop, root, (const char *[]){bad[i], NULL}, &files), -EINVAL);
    assert_int_equal(ph_files_new(loop, NULL, NULL, &files), -EINVAL);
    assert_int_equal(ph_files_new(loop, page, NULL, &files), -ENOTDIR);
    assert_null(files);
    ph_files_free(files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(one_handler_serves_an_api_and_files, make_loop, free_loop),
        cmocka_unit_test_setup_teardown(bad_settings_and_roots_are_refused, make_loop, free_loop),
    };
    return cmocka_run_group_tests(tests, make_root, remove_root);
}
