/* phased/files.h, as a program uses it: beside a handler of its own. */
#include "base/clock.h"
#include "base/whole_file.h"
#include "http/request.h"
#include "loop_fixture.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <phased/files.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/un.h>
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

static void never(void *arg)
{
    (void)arg;
    fail_msg("the abort callback of a finished request ran");
}

static void handle(ph_request *request, void *files)
{
    assert_int_equal(ph_request_on_abort(request, never, NULL), 0);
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

static void run_briefly(uint64_t since)
{
    assert_true(clock_now() - since < 30 * NS_PER_S);
    assert_int_equal(ph_set_timeout(loop, "stop", 1, stop, NULL, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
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
    for (uint64_t since = clock_now(); read_chunks(fd, keep, &seen) == -EAGAIN;)
        run_briefly(since);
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

static ph_request *held;

static void hold(ph_request *request, void *arg)
{
    (void)arg;
    held = request;
}

/* Asking after the client has gone queues the callback, which finishing must take back. */
static void a_file_finishes_a_request_whose_client_has_gone(void **state)
{
    (void)state;
    ph_files *files = NULL;
    ph_http_server *server = NULL;
    ph_http_options options = {
        .size = sizeof options, .address = "127.0.0.1:0", .handler_timeout_ms = 1};
    assert_int_equal(ph_files_new(loop, root, NULL, &files), 0);
    assert_int_equal(ph_http_open(loop, "request", &options, hold, files, &server), 0);
    get(server, "/", "");
    assert_seen(" 503 ");
    assert_int_equal(ph_request_on_abort(held, never, NULL), 0);
    ph_serve_files(held, files);
    ph_http_close(server, free_files);
    assert_int_equal(ph_loop_run(loop), 0);
}

enum { COPY_SIZE = 4 << 20 };

/* As the cache answers for a file that has been busy for a while. */
static void answer_with_sealed_copy(ph_request *request, void *fd)
{
    struct piece copy = {.fd = *(int *)fd, .length = COPY_SIZE, .in_file = true};
    http_respond(request, &(struct http_response){.status = 200, .content = copy});
}

static void a_client_that_leaves_a_download_raises_no_sigpipe(void **state)
{
    (void)state;
    int copy = memfd_create("copy", 0);
    assert_int_equal(ftruncate(copy, COPY_SIZE), 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char text[sizeof "unix:" + sizeof address.sun_path];
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", root);
    snprintf(text, sizeof text, "unix:%s", address.sun_path);
    ph_http_server *server = NULL;
    assert_int_equal(ph_http_listen(loop, "request", text, answer_with_sealed_copy, &copy, &server),
                     0);

    signal(SIGPIPE, SIG_DFL);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_true(dprintf(fd, "GET /large HTTP/1.0\r\n\r\n") > 0);
    for (uint64_t since = clock_now(); seen.length < COPY_SIZE / 4;) {
        run_briefly(since);
        assert_int_equal(read_chunks(fd, keep, &seen), -EAGAIN);
    }
    assert_int_equal(shutdown(fd, SHUT_RD), 0);
    ph_http_close(server, NULL);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_true(close(fd) == 0 && close(copy) == 0 && unlink(address.sun_path) == 0);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGPIPE));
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
        cmocka_unit_test_setup_teardown(a_file_finishes_a_request_whose_client_has_gone, make_loop,
                                        free_loop),
        cmocka_unit_test_setup_teardown(a_client_that_leaves_a_download_raises_no_sigpipe,
                                        make_loop, free_loop),
        cmocka_unit_test_setup_teardown(bad_settings_and_roots_are_refused, make_loop, free_loop),
    };
    return cmocka_run_group_tests(tests, make_root, remove_root);
}
