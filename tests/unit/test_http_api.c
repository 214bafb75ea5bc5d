/* phased/http.h, as a program uses it, with clients on loopback sockets. */
#include "base/buffer.h"
#include "base/clock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <phased/http.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

#define GET(path) "GET " path " HTTP/1.1\r\nHost: a\r\n\r\n"
#define LAST(method) method " / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
#define POST(fields) "POST / HTTP/1.1\r\nHost: a\r\n" fields "\r\n\r\n"
#define run_until(condition)                                                                       \
    for (uint64_t since = clock_now(); !(condition);)                                              \
    run_unless_late(since)

enum { MIB = 1024 * 1024, REQUESTS_MAX = 16 };

static ph_loop *loop;
static ph_http_server *server;
static ph_request *requests[REQUESTS_MAX];
static size_t request_count, taken_count;
static bool closed;
static struct buffer received;

static void stop(void *arg)
{
    (void)arg;
    ph_loop_stop(loop);
}

static void run_briefly(void)
{
    assert_int_equal(ph_set_timeout(loop, "stop", 1, stop, NULL, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
}

static void run_unless_late(uint64_t since)
{
    assert_true(clock_now() - since < 30 * NS_PER_S);
    run_briefly();
}

static void keep_request(ph_request *request, void *arg)
{
    assert_ptr_equal(arg, &server);
    assert_int_equal(ph_loop_phase(loop), PH_PHASE_POLL);
    assert_true(request_count < REQUESTS_MAX);
    requests[request_count++] = request;
}

static void note_closed(void *arg)
{
    assert_ptr_equal(arg, &server);
    assert_int_equal(ph_loop_phase(loop), PH_PHASE_CLOSE);
    assert_false(closed);
    closed = true;
}

static void close_server(void)
{
    ph_http_close(server, note_closed);
    server = NULL;
}

static int start_server(void **state)
{
    (void)state;
    request_count = taken_count = 0;
    closed = false;
    return ph_loop_new(1, &loop) ||
           ph_http_listen(loop, "request", "127.0.0.1:0", keep_request, &server, &server);
}

/* Once the server has closed, nothing may keep the loop alive. */
static int end_server(void **state)
{
    (void)state;
    if (server)
        close_server();
    run_until(closed);
    int err = ph_loop_run(loop);
    ph_loop_free(loop);
    buffer_free(&received);
    return err || taken_count != request_count;
}

/* Returns whether all has been sent. */
static bool send_some(int fd, struct span *bytes)
{
    ssize_t count = send(fd, bytes->data, bytes->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    assert_true(count >= 0 || errno == EAGAIN);
    *bytes = span_skip(*bytes, count > 0 ? (size_t)count : 0);
    return bytes->length == 0;
}

static void send_all(int fd, struct span bytes)
{
    run_until(send_some(fd, &bytes));
}

/* Returns -1 if it is refused. */
static int connect_to(uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

static int connect_and_send(const char *text)
{
    int fd = connect_to(ph_http_port(server));
    assert_true(fd >= 0);
    send_all(fd, span_of(text));
    return fd;
}

/* Returns whether the server has closed, which must not be by a reset. */
static bool receive_some(int fd)
{
    char bytes[65536];
    ssize_t count;
    while ((count = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT)) > 0)
        assert_true(buffer_append(&received, (struct span){bytes, (size_t)count}));
    assert_true(count == 0 || errno == EAGAIN);
    return count == 0;
}

static bool has_received(const char *text)
{
    return received.length > 0 && strstr(received.data, text);
}

static void receive_until(int fd, const char *text)
{
    run_until((receive_some(fd), has_received(text)));
}

static void receive_all_and_close(int fd)
{
    run_until(receive_some(fd));
    close(fd);
}

/* Compares all that has been received, less the Date lines, and forgets it. */
static void assert_received(const char *expected)
{
    const size_t date_line = strlen("Date: Sun, 06 Nov 1994 08:49:37 GMT\r\n");
    assert_true(has_received("\r\nDate: "));
    for (char *date; (date = strstr(received.data, "Date: "));)
        memmove(date, date + date_line, strlen(date + date_line) + 1);
    assert_string_equal(received.data, expected);
    buffer_free(&received);
}

static ph_request *next_request(void)
{
    run_until(request_count > taken_count);
    return requests[taken_count++];
}

static void respond_with(ph_request *request, const char *text)
{
    assert_int_equal(ph_respond(request, 200, NULL, text, strlen(text)), 0);
}

static void a_request_outlives_its_handler_and_later_reads(void **state)
{
    (void)state;
    int fd = connect_and_send("PUT /a%20b?c=d?e HTTP/1.1\r\nHost: a\r\nX-Tag:  one \r\n"
                              "Empty:\r\nx-tag: two\r\nConnection: close\r\n\r\n");
    ph_request *request = next_request();
    int other_fd = connect_and_send(GET("/other/bytes/in/the/same/read/buffer"));
    ph_request *other = next_request();

    assert_string_equal(ph_request_method(request), "PUT");
    assert_string_equal(ph_request_path(request), "/a%20b");
    assert_string_equal(ph_request_query(request), "c=d?e");
    assert_string_equal(ph_request_query(other), "");
    for (int round = 0; round < 2; round++) {
        assert_string_equal(ph_request_header(request, "X-TAG"), "one");
        assert_string_equal(ph_request_header(request, "empty"), "");
        assert_string_equal(ph_request_header(request, "Connection"), "close");
        assert_null(ph_request_header(request, "X-Ta"));
    }
    size_t length = 1;
    assert_string_equal(ph_request_body(request, &length), "");
    assert_int_equal(length, 0);

    assert_int_equal(ph_response_header(request, "Set-Cookie", "a=1"), 0);
    assert_int_equal(ph_response_header(request, "Set-Cookie", "b=2"), 0);
    assert_int_equal(ph_respond(request, 201, "text/plain", ph_request_path(request), 2), 0);
    receive_all_and_close(fd);
    assert_received("HTTP/1.1 201 Created\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n"
                    "Content-Type: text/plain\r\nContent-Length: 2\r\nConnection: close\r\n\r\n/a");
    respond_with(other, "");
    close(other_fd);
}

static void pipelined_requests_wait_for_the_answer_before_them(void **state)
{
    (void)state;
    int fd = connect_and_send(GET("/1") GET("/2"));
    assert_int_equal(shutdown(fd, SHUT_WR), 0);
    ph_request *first = next_request();
    run_briefly();
    assert_int_equal(request_count, 1);
    assert_int_equal(ph_response_header(first, "Only", "first"), 0);
    respond_with(first, "one");
    ph_request *second = next_request();
    assert_string_equal(ph_request_path(second), "/2");
    respond_with(second, "two");
    receive_all_and_close(fd);
    assert_received("HTTP/1.1 200 OK\r\nOnly: first\r\nContent-Length: 3\r\n\r\none"
                    "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\ntwo");
}

static void reset(int fd)
{
    struct linger at_once = {.l_onoff = 1};
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), 0);
    close(fd);
}

static void a_request_stays_valid_when_its_client_has_gone(void **state)
{
    (void)state;
    int fd = connect_and_send(POST("Content-Length: 2") "hi");
    ph_request *request = next_request();
    reset(fd);
    run_briefly();
    close_server();
    run_briefly();
    assert_false(closed);
    size_t length;
    assert_string_equal(ph_request_body(request, &length), "hi");
    assert_string_equal(ph_request_header(request, "host"), "a");
    assert_int_equal(ph_response_header(request, "A", "b"), 0);
    respond_with(request, "to nobody");
}

static void an_unfinished_request_never_reaches_the_handler(void **state)
{
    (void)state;
    reset(connect_and_send(POST("Content-Length: 3") "hi"));
    int fd = connect_and_send(POST("Transfer-Encoding: chunked") "2\r\nhi\r\n");
    assert_int_equal(shutdown(fd, SHUT_WR), 0);
    receive_all_and_close(fd);
    assert_int_equal(received.length, 0);
    assert_int_equal(request_count, 0);
}

static void chunked_content_arrives_whole_after_100_continue(void **state)
{
    (void)state;
    int fd = connect_and_send(POST("Transfer-Encoding: chunked\r\nExpect: 100-continue"));
    receive_until(fd, "HTTP/1.1 100 Continue\r\n\r\n");
    send_all(fd, SPAN("3;x=y\r\na\0"));
    run_briefly();
    send_all(fd, SPAN("b\r\n1\r\nc\r\n0\r\nLate: field\r\n\r\n"));
    ph_request *request = next_request();
    size_t length;
    assert_memory_equal(ph_request_body(request, &length), "a\0bc", 5);
    assert_int_equal(length, 4);
    assert_null(ph_request_header(request, "Late"));
    respond_with(request, "");
    close(fd);
}

static char *make_content(size_t length)
{
    char *content = malloc(length);
    assert_non_null(content);
    for (size_t i = 0; i < length; i++)
        content[i] = (char)('a' + i % 23);
    return content;
}

static void content_is_limited_to_one_mebibyte(void **state)
{
    (void)state;
    char *content = make_content(MIB + 1);
    int fd = connect_and_send(POST("Content-Length: 1048576"));
    send_all(fd, (struct span){content, MIB});
    ph_request *request = next_request();
    size_t length;
    const char *body = ph_request_body(request, &length);
    assert_true(span_equals((struct span){body, length}, (struct span){content, MIB}));
    respond_with(request, "");
    close(fd);

    const char *const heads[] = {POST("Content-Length: 1048577"),
                                 POST("Transfer-Encoding: chunked") "100001\r\n"};
    for (size_t i = 0; i < 2; i++) {
        fd = connect_and_send(heads[i]);
        send_all(fd, (struct span){content, MIB + 1});
        receive_all_and_close(fd);
        assert_true(span_starts_with(buffer_span(&received), SPAN("HTTP/1.1 413 ")));
        buffer_free(&received);
    }
    assert_int_equal(request_count, 1);
    free(content);
}

static void a_large_body_is_copied_and_outlasts_the_close(void **state)
{
    (void)state;
    enum { LENGTH = 16 * MIB };
    int fd = connect_and_send(GET("/"));
    char *content = make_content(LENGTH);
    assert_int_equal(ph_respond(next_request(), 200, NULL, content, LENGTH), 0);
    free(content);
    run_briefly();
    close_server();
    receive_all_and_close(fd);
    content = make_content(LENGTH);
    struct span body =
        span_between(strstr(received.data, "\r\n\r\n") + 4, received.data + received.length);
    assert_true(span_equals(body, (struct span){content, LENGTH}));
    free(content);
}

static void head_204_and_304_leave_the_body_out(void **state)
{
    (void)state;
    int fd = connect_and_send(GET("/") GET("/") LAST("HEAD"));
    const int statuses[] = {204, 304, 599};
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(ph_respond(next_request(), statuses[i], NULL, "body", 4), 0);
    receive_all_and_close(fd);
    assert_received("HTTP/1.1 204 No Content\r\n\r\nHTTP/1.1 304 Not Modified\r\n\r\n"
                    "HTTP/1.1 599 \r\nContent-Length: 4\r\nConnection: close\r\n\r\n");
}

static void a_refused_field_leaves_no_trace(void **state)
{
    (void)state;
    static const char *const refused[][2] = {
        {"", "a"},
        {"A b", "c"},
        {"A:", "b"},
        {"A", "b\r\nC: d"},
        {"A", "b\n"},
        {"A", "\x7f"},
        {"DATE", "today"},
        {"Connection", "close"},
        {"Upgrade", "a"},
        {"content-length", "9"},
        {"Transfer-Encoding", "chunked"},
    };
    int fd = connect_and_send(LAST("GET"));
    ph_request *request = next_request();
    for (size_t i = 0; i < sizeof refused / sizeof refused[0]; i++)
        assert_int_equal(ph_response_header(request, refused[i][0], refused[i][1]), -EINVAL);
    char large[16 * 1024] = {0};
    memset(large, 'a', sizeof large - 1);
    assert_int_equal(ph_response_header(request, "A", large), -E2BIG);
    respond_with(request, "");
    receive_all_and_close(fd);
    assert_received("HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
}

static void a_bad_response_becomes_a_500(void **state)
{
    (void)state;
    static const struct {
        int status;
        const char *type;
    } cases[] = {{199, NULL}, {600, NULL}, {-200, NULL}, {200, "text/plain\r\nA: b"}};
    int fd = connect_and_send("");
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        send_all(fd, SPAN(GET("/")));
        ph_request *request = next_request();
        assert_int_equal(ph_response_header(request, "Cache-Control", "max-age=60"), 0);
        assert_int_equal(ph_respond(request, cases[i].status, cases[i].type, "a", 1), -EINVAL);
        receive_until(fd, "\r\n\r\nInternal Server Error");
        assert_received("HTTP/1.1 500 Internal Server Error\r\n"
                        "Content-Type: text/plain; charset=utf-8\r\nContent-Length: 21\r\n\r\n"
                        "Internal Server Error");
    }
    close(fd);
}

static void closing_ends_idle_connections_and_waits_for_answers(void **state)
{
    (void)state;
    int silent = connect_and_send("");
    int idle = connect_and_send(GET("/"));
    respond_with(next_request(), "first");
    receive_until(idle, "first");
    buffer_free(&received);
    int busy = connect_and_send(GET("/") GET("/never"));
    ph_request *request = next_request();

    close_server();
    receive_all_and_close(silent);
    receive_all_and_close(idle);
    assert_false(closed);
    respond_with(request, "last");
    receive_all_and_close(busy);
    assert_received("HTTP/1.1 200 OK\r\nContent-Length: 4\r\nConnection: close\r\n\r\nlast");
}

static void listening_fails_with_the_cause(void **state)
{
    (void)state;
    char taken[32];
    snprintf(taken, sizeof taken, "127.0.0.1:%u", ph_http_port(server));
    ph_http_server *other = NULL;
    assert_int_equal(ph_http_listen(loop, "other", taken, keep_request, NULL, &other), -EADDRINUSE);
    static const char *const bad[] = {"",       "8080", "127.0.0.1", "127.0.0.1:65536",
                                      "::1:80", "unix:"};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_int_equal(ph_http_listen(loop, "other", bad[i], keep_request, NULL, &other),
                         -EINVAL);
    assert_null(other);

    close_server();
    assert_int_equal(ph_http_listen(loop, "other", taken, keep_request, NULL, &other), 0);
    ph_http_close(other, NULL);
}

static void answer_and_close(ph_request *request, void *own_server)
{
    ph_http_close(*(ph_http_server **)own_server, NULL);
    respond_with(request, ph_request_path(request));
}

static void a_handler_on_a_unix_socket_can_close_its_server(void **state)
{
    (void)state;
    char folder[] = "/tmp/phased-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char text[sizeof "unix:" + sizeof address.sun_path];
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);
    snprintf(text, sizeof text, "unix:%s", address.sun_path);
    ph_http_server *local;
    assert_int_equal(ph_http_listen(loop, "local", text, answer_and_close, &local, &local), 0);
    assert_int_equal(ph_http_port(local), 0);

    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    send_all(fd, SPAN(GET("/bye")));
    receive_all_and_close(fd);
    assert_received("HTTP/1.1 200 OK\r\nContent-Length: 4\r\nConnection: close\r\n\r\n/bye");
    unlink(address.sun_path);
    assert_int_equal(rmdir(folder), 0);
}

static void count_call(void *arg)
{
    assert_int_equal(ph_loop_phase(loop), PH_PHASE_POLL);
    ++*(int *)arg;
}

static void headers_are_listed_and_the_peer_is_named(void **state)
{
    (void)state;
    int fd = connect_and_send("GET / HTTP/1.1\r\nHost: a\r\nX-Tag:  one \r\nEmpty:\r\n"
                              "x-tag: two\r\nX-Forwarded-For: 192.0.2.7\r\n\r\n");
    ph_request *request = next_request();
    assert_string_equal(ph_request_header(request, "x-tag"), "one");
    const ph_header *headers;
    size_t count;
    assert_int_equal(ph_request_headers(request, &headers, &count), 0);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&received, "%s=%s;", headers[i].name, headers[i].value);
    assert_string_equal(received.data,
                        "Host=a;X-Tag=one;Empty=;x-tag=two;X-Forwarded-For=192.0.2.7;");
    char peer[PH_PEER_SIZE];
    assert_string_equal(ph_request_peer(request, peer), "127.0.0.1");
    assert_false(ph_request_is_secure(request));
    respond_with(request, "");

    ph_http_options options = {.size = sizeof options,
                               .trusted_proxies = (const char *[]){"127.0.0.0/8", NULL}};
    assert_int_equal(ph_http_configure(server, &options), 0);
    send_all(fd, SPAN("GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 2001:db8::7\r\n"
                      "X-Forwarded-Proto: https\r\n\r\n"));
    request = next_request();
    assert_string_equal(ph_request_peer(request, peer), "2001:db8::7");
    assert_true(ph_request_is_secure(request));
    respond_with(request, "");
    close(fd);
}

static ph_request *start_stream(const char *text, int *fd, int *aborts)
{
    *fd = connect_and_send(text);
    ph_request *request = next_request();
    assert_int_equal(ph_request_on_abort(request, count_call, aborts), 0);
    assert_int_equal(ph_response_write(request, "x", 1), -EINVAL);
    assert_int_equal(ph_response_start(request, 99, NULL), -EINVAL);
    assert_int_equal(ph_response_start(request, 200, NULL), 0);
    assert_int_equal(ph_response_start(request, 200, NULL), -EALREADY);
    return request;
}

static void a_streamed_body_leaves_as_it_is_written(void **state)
{
    (void)state;
    int fd;
    int aborts = 0;
    ph_request *request = start_stream(GET("/") LAST("GET"), &fd, &aborts);
    receive_until(fd, "\r\n\r\n");
    assert_int_equal(ph_response_write(request, "one", 3), 0);
    receive_until(fd, "one");
    assert_int_equal(ph_response_write(request, "", 0), 0);
    assert_int_equal(ph_response_write(request, "last", 4), 0);
    assert_string_equal(ph_request_path(request), "/");
    ph_response_end(request);
    respond_with(next_request(), "next");
    receive_all_and_close(fd);
    assert_received("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                    "3\r\none\r\n4\r\nlast\r\n0\r\n\r\n"
                    "HTTP/1.1 200 OK\r\nContent-Length: 4\r\nConnection: close\r\n\r\nnext");
    assert_int_equal(aborts, 0);
}

struct producer {
    ph_request *request;
    uint32_t written; /* numbers, each in four bytes */
};

enum { PRODUCED_NUMBERS = 8 * MIB };

static void produce(void *arg)
{
    struct producer *producer = arg;
    for (int result = 0; result != PH_RESPONSE_FULL;) {
        if (producer->written == PRODUCED_NUMBERS) {
            ph_response_end(producer->request);
            return;
        }
        uint32_t numbers[256];
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            numbers[i] = producer->written++;
        result = ph_response_write(producer->request, numbers, sizeof numbers);
        assert_in_range(result, 0, PH_RESPONSE_FULL);
    }
}

static void a_writer_goes_no_faster_than_its_client(void **state)
{
    (void)state;
    int fd;
    int aborts = 0;
    struct producer producer = {start_stream("GET / HTTP/1.0\r\n\r\n", &fd, &aborts), 0};
    assert_int_equal(ph_response_on_drain(producer.request, produce, &producer), 0);
    produce(&producer);
    for (int i = 0; i < 100; i++)
        run_briefly();
    assert_in_range(producer.written, 1, PRODUCED_NUMBERS / 4);

    receive_all_and_close(fd);
    const char *body = strstr(received.data, "\r\n\r\n") + 4;
    assert_int_equal(received.data + received.length - body, PRODUCED_NUMBERS * sizeof(uint32_t));
    for (uint32_t i = 0; i < PRODUCED_NUMBERS; i++)
        if (memcmp(body + i * sizeof i, &i, sizeof i) != 0)
            fail_msg("number %u is wrong", i);
    assert_int_equal(aborts, 0);
}

static bool has_ended(int fd)
{
    char bytes[65536];
    ssize_t count;
    while ((count = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT)) > 0)
        assert_true(buffer_append(&received, (struct span){bytes, (size_t)count}));
    return count == 0 || errno == ECONNRESET;
}

static void a_stream_that_is_given_up_never_looks_whole(void **state)
{
    (void)state;
    static const char block[MIB];
    for (int overflows = 0; overflows < 2; overflows++) {
        int fd;
        int aborts = 0;
        ph_request *request = start_stream(GET("/"), &fd, &aborts);
        int result = ph_response_write(request, "one", 3);
        receive_until(fd, "one");
        for (int i = 0; overflows && i < 64 && result >= 0; i++)
            result = ph_response_write(request, block, sizeof block);
        if (overflows) {
            assert_int_equal(result, -ENOBUFS);
            assert_int_equal(ph_response_write(request, "x", 1), -EPIPE);
            run_until(aborts == 1);
            ph_response_end(request);
        } else {
            ph_response_abort(request);
        }
        run_until(has_ended(fd));
        assert_null(memmem(received.data, received.length, "\r\n0\r\n\r\n", 7));
        buffer_free(&received);
        close(fd);
    }
}

static void a_handler_hears_once_that_its_client_has_gone(void **state)
{
    (void)state;
    int aborts = 0;
    int fd = connect_and_send(GET("/"));
    ph_request *request = next_request();
    assert_int_equal(ph_request_on_abort(request, count_call, &aborts), 0);
    assert_false(ph_request_aborted(request));
    close(fd);
    run_until(aborts == 1);
    assert_true(ph_request_aborted(request));
    assert_int_equal(ph_request_on_abort(request, count_call, &aborts), 0); /* too late */
    run_until(aborts == 2);
    assert_int_equal(ph_request_on_abort(request, count_call, &aborts), 0);
    respond_with(request, "never after this");

    request = start_stream(GET("/"), &fd, &aborts);
    receive_until(fd, "\r\n\r\n");
    close(fd);
    run_until(aborts == 3);
    assert_int_equal(ph_response_write(request, "x", 1), -EPIPE);
    char peer[PH_PEER_SIZE];
    assert_string_equal(ph_request_peer(request, peer), "127.0.0.1");
    ph_response_end(request);
    run_briefly();
    assert_int_equal(aborts, 3);
}

static void a_stream_for_head_has_no_body(void **state)
{
    (void)state;
    int fd;
    int aborts = 0;
    ph_request *request = start_stream(LAST("HEAD"), &fd, &aborts);
    assert_int_equal(ph_response_write(request, "x", 1), -EPIPE);
    receive_all_and_close(fd);
    assert_string_equal(strstr(received.data, "\r\n\r\n"), "\r\n\r\n");
    assert_int_equal(aborts, 1);
    ph_response_end(request);
}

static void only_the_handler_s_own_timeout_cuts_a_late_answer(void **state)
{
    (void)state;
    ph_http_options options = {.size = sizeof options, .send_timeout_ms = 1};
    assert_int_equal(ph_http_configure(server, &options), 0);
    int fd = connect_and_send(GET("/"));
    ph_request *request = next_request();
    for (int i = 0; i < 50; i++)
        run_briefly();
    assert_false(ph_request_aborted(request));

    int aborts = 0;
    options = (ph_http_options){.size = sizeof options, .handler_timeout_ms = 1};
    assert_int_equal(ph_request_on_abort(request, count_call, &aborts), 0);
    assert_int_equal(ph_http_configure(server, &options), 0);
    receive_until(fd, "HTTP/1.1 503 ");
    run_until(aborts == 1);
    respond_with(request, "too late");
    close(fd);
}

static void options_may_be_longer_than_the_library_knows(void **state)
{
    (void)state;
    struct {
        ph_http_options options;
        uint64_t later;
    } newer = {{.size = sizeof newer, .flags = PH_HTTP_NO_BODY}, 1};
    ph_http_options *options = &newer.options;
    assert_int_equal(ph_http_configure(server, options), -E2BIG);
    newer.later = 0;
    assert_int_equal(ph_http_configure(server, options), 0);
    int fd = connect_and_send(POST("Content-Length: 1") "x");
    receive_until(fd, "HTTP/1.1 413 ");
    close(fd);

    ph_http_server *other;
    assert_int_equal(ph_http_open(loop, "nowhere", options, keep_request, NULL, &other), -EINVAL);
    options->trusted_proxies = (const char *[]){"::1", "nonsense", NULL};
    assert_int_equal(ph_http_configure(server, options), -EINVAL);
    assert_int_equal(ph_http_configure(server, &(ph_http_options){0}), -EINVAL);
}

static void answer_with_name(ph_request *request, void *arg)
{
    respond_with(request, arg);
}

static void an_inherited_socket_outlasts_the_servers_that_accept(void **state)
{
    (void)state;
    ph_listener *listener;
    int inherited = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in any_port = {.sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    assert_int_equal(bind(inherited, (struct sockaddr *)&any_port, sizeof any_port), 0);
    assert_int_equal(ph_listener_new(&listener), 0);
    assert_int_equal(ph_listener_adopt(listener, inherited, 0), -EINVAL);
    assert_int_equal(listen(inherited, 8), 0);
    assert_int_equal(ph_listener_adopt(listener, inherited, 0), 0);

    static char names[][8] = {"first", "second", "third"};
    ph_http_server *servers[3];
    ph_http_options options = {.size = sizeof options, .listener = listener};
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(
            ph_http_open(loop, "shared", &options, answer_with_name, names[i], &servers[i]), 0);
    assert_int_equal(ph_listener_bind(listener, "127.0.0.1:0", 0), -EBUSY);
    ph_http_close(servers[0], NULL);
    ph_http_close(servers[1], NULL);
    uint16_t port = ph_http_port(servers[2]);
    int fd = connect_to(port);
    send_all(fd, SPAN(GET("/")));
    receive_until(fd, "third");

    ph_listener_close(listener);
    run_briefly();
    assert_int_equal(connect_to(port), -1);
    buffer_free(&received);
    send_all(fd, SPAN(LAST("GET")));
    receive_all_and_close(fd);
    assert_true(has_received("third"));
    ph_http_close(servers[2], NULL);
}

/* The second loop stands still, so the first one accepts, and hands it every other client. */
static void closing_connections_includes_those_on_their_way(void **state)
{
    (void)state;
    static char name[] = "answered";
    ph_loop *loops[2] = {loop};
    ph_http_server *servers[2];
    ph_http_options options = {.size = sizeof options};
    assert_int_equal(ph_loop_new(1, &loops[1]), 0);
    assert_int_equal(ph_listener_new(&options.listener), 0);
    assert_int_equal(ph_listener_bind(options.listener, "127.0.0.1:0", 0), 0);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(
            ph_http_open(loops[i], "shared", &options, answer_with_name, name, &servers[i]), 0);
    int fds[3];
    for (size_t i = 0; i < 3; i++) {
        fds[i] = connect_to(ph_listener_port(options.listener));
        send_all(fds[i], SPAN(GET("/")));
    }
    receive_until(fds[2], name);
    ph_listener_close(options.listener);
    for (size_t i = 0; i < 2; i++) {
        ph_http_close(servers[i], NULL);
        ph_http_close_connections(servers[i]);
    }
    assert_int_equal(ph_loop_run(loops[1]), 0);
    ph_loop_free(loops[1]);
    assert_true(recv(fds[1], &(char){0}, 1, 0) <= 0);
    for (size_t i = 0; i < 3; i++)
        close(fds[i]);
}

static void https_needs_a_certificate_that_can_be_read(void **state)
{
    (void)state;
    ph_http_options options = {.size = sizeof options};
    ph_http_server *other;
    assert_int_equal(ph_listener_new(&options.listener), 0);
    assert_int_equal(ph_listener_bind(options.listener, "127.0.0.1:0", PH_LISTEN_TLS), 0);
    assert_int_equal(ph_http_open(loop, "https", &options, keep_request, NULL, &other), -EINVAL);
    ph_listener_close(options.listener);

    char message[128];
    ph_certificate missing = {"/no/such.pem", "/no/such.key"};
    assert_int_equal(ph_tls_load(&missing, 1, &options.tls, message, sizeof message), -ENOENT);
    assert_non_null(strstr(message, "/no/such.pem"));
    assert_int_equal(ph_tls_load(&missing, 1, &options.tls, NULL, 0), -ENOENT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_server, end_server)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_request_outlives_its_handler_and_later_reads),
        TEST(pipelined_requests_wait_for_the_answer_before_them),
        TEST(a_request_stays_valid_when_its_client_has_gone),
        TEST(an_unfinished_request_never_reaches_the_handler),
        TEST(chunked_content_arrives_whole_after_100_continue),
        TEST(content_is_limited_to_one_mebibyte),
        TEST(a_large_body_is_copied_and_outlasts_the_close),
        TEST(head_204_and_304_leave_the_body_out),
        TEST(a_refused_field_leaves_no_trace),
        TEST(a_bad_response_becomes_a_500),
        TEST(closing_ends_idle_connections_and_waits_for_answers),
        TEST(listening_fails_with_the_cause),
        TEST(a_handler_on_a_unix_socket_can_close_its_server),
        TEST(headers_are_listed_and_the_peer_is_named),
        TEST(a_streamed_body_leaves_as_it_is_written),
        TEST(a_writer_goes_no_faster_than_its_client),
        TEST(a_stream_that_is_given_up_never_looks_whole),
        TEST(a_handler_hears_once_that_its_client_has_gone),
        TEST(a_stream_for_head_has_no_body),
        TEST(only_the_handler_s_own_timeout_cuts_a_late_answer),
        TEST(options_may_be_longer_than_the_library_knows),
        TEST(an_inherited_socket_outlasts_the_servers_that_accept),
        TEST(closing_connections_includes_those_on_their_way),
        TEST(https_needs_a_certificate_that_can_be_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
