/* What scenarios cannot reach: errors, half-closing, pausing and back-pressure. */
#include "loop_fixture.h"

#include <errno.h>
#include <phased/tcp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static ph_tcp_server *server;
static char address[32];
static ph_tcp *paused;
static size_t written, received;

static void listen_with(const ph_tcp_events *events)
{
    assert_int_equal(ph_tcp_listen(loop, "server", "127.0.0.1:0", events, NULL, &server), 0);
    snprintf(address, sizeof address, "127.0.0.1:%u", ph_tcp_server_port(server));
}

static ph_tcp *connect_with(const ph_tcp_events *events)
{
    ph_tcp *tcp;
    assert_int_equal(ph_tcp_connect(loop, "client", address, events, NULL, &tcp), 0);
    return tcp;
}

static void run_and_expect(const char *expected)
{
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, expected);
}

static void note(void *text)
{
    buffer_printf(&seen, "%s ", (char *)text);
}

static void note_data(ph_tcp *tcp, const char *bytes, size_t length, void *arg)
{
    (void)tcp, (void)arg;
    buffer_printf(&seen, "%.*s ", (int)length, bytes);
}

static void note_closed(ph_tcp *tcp, int error, void *arg)
{
    (void)arg;
    assert_int_equal(ph_loop_phase(loop), PH_PHASE_CLOSE);
    assert_int_equal(ph_tcp_write(tcp, "x", 1), -EPIPE);
    note(error ? strerror(-error) : "closed");
}

static void bad_and_busy_addresses_are_errors(void **state)
{
    (void)state;
    static const ph_tcp_events events = {.closed = note_closed};
    ph_tcp_server *other;
    assert_int_equal(ph_tcp_listen(loop, "bad", "127.0.0.1", &events, NULL, &other), -EINVAL);
    assert_int_equal(ph_tcp_connect(loop, "bad", "no port", &events, NULL, NULL), -EINVAL);
    listen_with(&events);
    assert_int_equal(ph_tcp_listen(loop, "busy", address, &events, NULL, &other), -EADDRINUSE);
    connect_with(&events);
    ph_tcp_server_close(server, NULL);
    run_and_expect("Connection refused ");
}

static void answer_and_end(ph_tcp *tcp, void *arg)
{
    (void)arg;
    assert_int_equal(ph_tcp_write(tcp, "answer", 6), 0);
    ph_tcp_end(tcp);
    ph_tcp_server_close(server, NULL);
}

static void a_peer_that_has_ended_still_gets_its_answer(void **state)
{
    (void)state;
    static const ph_tcp_events serving = {.data = note_data, .ended = answer_and_end};
    static const ph_tcp_events asking = {.data = note_data, .closed = note_closed};
    listen_with(&serving);
    ph_tcp *client = connect_with(&asking);
    assert_int_equal(ph_tcp_write(client, "question", 8), 0);
    assert_int_equal(ph_tcp_unsent(client), 8);
    ph_tcp_end(client);
    assert_int_equal(ph_tcp_write(client, "more", 4), -EPIPE);
    run_and_expect("question answer closed ");
}

static void resume_reading(void *arg)
{
    (void)arg;
    assert_int_equal(received, 0);
    ph_tcp_resume(paused);
}

static void pause_and_greet(ph_tcp *tcp, void *arg)
{
    (void)arg;
    paused = tcp;
    ph_tcp_pause(tcp);
    ph_tcp_server_close(server, NULL);
    assert_int_equal(ph_tcp_write(tcp, "go", 2), 0);
}

static void count_data(ph_tcp *tcp, const char *bytes, size_t length, void *arg)
{
    (void)tcp, (void)bytes, (void)arg;
    received += length;
}

static void write_until_full(ph_tcp *tcp, const char *bytes, size_t length, void *arg)
{
    (void)bytes, (void)length, (void)arg;
    static const char block[256 * 1024];
    for (; ph_tcp_unsent(tcp) == 0; written += sizeof block)
        assert_int_equal(ph_tcp_write(tcp, block, sizeof block), 0);
    assert_int_equal(ph_set_timeout(loop, "resume", 10, resume_reading, NULL, NULL), 0);
}

static void end_when_drained(ph_tcp *tcp, void *arg)
{
    (void)arg;
    assert_int_equal(ph_tcp_unsent(tcp), 0);
    assert_int_equal(ph_loop_phase(loop), PH_PHASE_PENDING);
    note("drained");
    ph_tcp_end(tcp);
}

static void a_paused_reader_holds_the_writer_back(void **state)
{
    (void)state;
    static const ph_tcp_events reading = {.connected = pause_and_greet, .data = count_data};
    static const ph_tcp_events writing = {
        .data = write_until_full, .drained = end_when_drained, .closed = note_closed};
    listen_with(&reading);
    connect_with(&writing);
    run_and_expect("drained closed ");
    assert_true(written > 0);
    assert_int_equal(received, written);
}

static void note_accept(ph_tcp *tcp, void *arg)
{
    (void)arg;
    static int accepted;
    note("accepted");
    assert_int_equal(ph_next_tick(loop, "tick", note, "tick"), 0);
    ph_tcp_destroy(tcp);
    if (++accepted == 3)
        ph_tcp_server_close(server, NULL);
}

static void ticks_drain_between_connections_accepted_together(void **state)
{
    (void)state;
    static const ph_tcp_events accepting = {.connected = note_accept};
    static const ph_tcp_events none;
    listen_with(&accepting);
    for (int i = 0; i < 3; i++)
        connect_with(&none);
    run_and_expect("accepted tick accepted tick accepted tick ");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, make_loop, free_loop)
    const struct CMUnitTest tests[] = {
        TEST(bad_and_busy_addresses_are_errors),
        TEST(a_peer_that_has_ended_still_gets_its_answer),
        TEST(a_paused_reader_holds_the_writer_back),
        TEST(ticks_drain_between_connections_accepted_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
