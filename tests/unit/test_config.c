#include "base/units.h"
#include "daemon/config/command_line.h"
#include "daemon/config/config.h"
#include "files/files.h"
#include "http/server.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static struct error error;

static int parse_with(struct span text, char *const *argv, struct config **config)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    struct command_line line;
    int err = command_line_parse(argc, argv, &line, &error);
    if (!err)
        err = config_parse(text, "/etc/web/a.conf", &line.flags, config, &error);
    assignments_free(&line.flags);
    return err;
}

#define FLAGS(...) ((char *const[]){"phased", __VA_ARGS__, NULL})
#define NO_FLAGS ((char *const[]){"phased", NULL})

static struct config *parsed(const char *text, char *const *argv)
{
    struct config *config = NULL;
    if (parse_with(span_of(text), argv, &config))
        fail_msg("%s", error.text);
    return config;
}

static void expect_refusal(struct span text, char *const *argv, const char *message)
{
    struct config *config = NULL;
    assert_int_equal(parse_with(text, argv, &config), -EINVAL);
    assert_null(config);
    if (!strstr(error.text, message))
        fail_msg("wanted \"%s\" in \"%s\"", message, error.text);
}

static void expect_endpoint(const struct config *config, size_t index, enum endpoint_kind kind,
                            const char *address)
{
    char text[ADDRESS_TEXT_MAX];
    assert_true(index < config->endpoint_count);
    address_format(&config->endpoints[index].address, text);
    assert_string_equal(text, address);
    assert_int_equal(config->endpoints[index].kind, kind);
}

static const char *last_value(const struct config *config)
{
    return assignment_of(config->assignments.prev)->value;
}

static void defaults_match_the_modules(void **state)
{
    (void)state;
    struct config *config = parsed("", NO_FLAGS);
    assert_null(config->sites);
    assert_int_equal(config->endpoint_count, 2);
    expect_endpoint(config, 0, ENDPOINT_HTTP, "127.0.0.1:8080");
    expect_endpoint(config, 1, ENDPOINT_ADMIN, "127.0.0.1:8081");
    assert_int_equal(config->header_timeout_ms, http_default_limits.header_timeout_ms);
    assert_int_equal(config->idle_timeout_ms, http_default_limits.idle_timeout_ms);
    assert_int_equal(config->send_timeout_ms, http_default_limits.send_timeout_ms);
    assert_int_equal(config->max_streams, http_default_limits.max_streams);
    assert_int_equal(config->max_output, http_default_limits.max_output);
    assert_int_equal(config->max_body, http_default_limits.max_body);
    assert_int_equal(config->cache_size, files_default_limits.cache_size);
    assert_int_equal(config->max_pool_queue, files_default_limits.max_pool_queue);
    assert_int_equal(config->pool_threads, files_default_limits.pool_threads);
    config_free(config);
}

static void files_as_people_save_them(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "workers = 3\nidle-timeout = 90s\n",
        "\xef\xbb\xbfworkers = 3\r\nidle-timeout = 90s\r\n",
        "workers = 3\nidle-timeout = 1m30s\nstop-delay = 0",
        "workers=3\ridle-timeout=1.5m",
        "\n\n  workers = 3  \n\t\tidle-timeout\t=\t90 S\n\n",
        "# a\nWorkers = 3 # b\n ; c\nIDLE-TIMEOUT: 90000ms ; d\n",
        "workers = \"3\"\nidle-timeout = '90s' # e\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct config *config = parsed(texts[i], NO_FLAGS);
        assert_int_equal(config->workers, 3);
        assert_int_equal(config->idle_timeout_ms, 90000);
        config_free(config);
    }
}

static void errors_give_place_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\r\n\r\nwrokers = 2", "/etc/web/a.conf:3: unknown setting 'wrokers'; did you mean "
                                "'workers'?"},
        {"idle_timeout = 2s", "did you mean 'idle-timeout'?"},
        {"cert = a", "did you mean 'tls-cert'?"},
        {"zzzzzzzz = 1", "phased --help lists them"},
        {"workers = 2\nworkers = 3", "a.conf:2: workers: already set on line 1"},
        {"workers = 0", "a.conf:1: workers: it must be from 1 to 1024"},
        {"workers = 99999999999999999999", "not a whole number"},
        {"pool-threads = auto", "not a whole number"},
        {"root =\xc2\xa0/srv", "a.conf:1: replace the no-break space"},
        {"workers =", "the value is missing"},
        {"\nworkers 2\n", "a.conf:2: expected 'name = value'"},
        {"idle-timeout = 60", "'60' is not a duration"},
        {"cache-size = 1,024K", "not a size"},
        {"allow-scenarios = maybe", "neither on nor off"},
        {"access-log-format = xml", "neither combined nor json"},
        {"user = \"www", "must end with the quote"},
        {"listen = 80", "needs a port"},
        {"listen = 0.0.0.0:80 [::]:80", "is not one address"},
        {"listen-tls = 0.0.0.0:443", "listen-tls: it needs tls-cert and tls-key"},
        {"tls-cert = a", "each one needs a tls-key"},
        {"tls-cert = a\ntls-key = b\n[site a]\nroot = /\ntls-key = c", ":5: tls-key: each one"},
        {"[server]\nworkers = 2", "a.conf:1: the only heading is [site HOST...]"},
        {"[site]", "the only heading"},
        {"[site a", "the only heading"},
        {"[site a]\n[site b]\nroot = /", "a.conf:1: site: it needs a root"},
        {"[site a]\nroot = /\nworkers = 2", "a.conf:3: workers: it applies to the whole server"},
        {"[site a]\nroot = /\n[site A]\nroot = /", "a.conf:3: site: "},
        {"fallback = /index.html", "it needs a root to apply to"},
        {"root = /\nheader = /a/* nothing", "a.conf:2: header: expected 'Name: value'"},
        {"root = /\nheader = A: b # c", "put the comment on a line of its own"},
        {"root = /\nmime-type = .md", "expected an extension and a type"},
        {"root = /\nhttps-redirect = 70000", "is not on, off or a port"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(span_of(cases[i][0]), NO_FLAGS, cases[i][1]);
    expect_refusal(SPAN("\xff\xfew\0o\0"), NO_FLAGS, "save the file as UTF-8");
}

static void bad_flags_are_named(void **state)
{
    (void)state;
    expect_refusal(SPAN(""), FLAGS("--wrokers=2"), "'--wrokers'; did you mean '--workers'?");
    expect_refusal(SPAN(""), FLAGS("--Workers", "2"), "write '--Workers' as --workers");
    expect_refusal(SPAN(""), FLAGS("--workers", "many"), "--workers: 'many' is not");
    expect_refusal(SPAN(""), FLAGS("--root"), "--root needs a value");
    expect_refusal(SPAN(""), FLAGS("--root", "--check"), "--root needs a value");
    expect_refusal(SPAN(""), FLAGS("-x"), "bad option '-x'");
    expect_refusal(SPAN(""), FLAGS("/srv"), "unexpected argument '/srv'");
}

static void a_flag_wins(void **state)
{
    (void)state;
    struct config *config =
        parsed("workers = 2\nlisten = 0.0.0.0:1\nlisten = 0.0.0.0:2\nadmin = off\nuser = www",
               FLAGS("--workers", "9", "--workers=5", "--allow-scenarios", "--listen", "[::1]:3",
                     "--listen", "127.0.0.1:4 proxy-protocol", "--access-log", "here.log"));
    assert_int_equal(config->workers, 5);
    assert_true(config->allow_scenarios);
    assert_string_equal(config->user, "www");
    assert_string_equal(config->access_log, "here.log");
    assert_int_equal(config->endpoint_count, 2);
    expect_endpoint(config, 0, ENDPOINT_HTTP, "[::1]:3");
    expect_endpoint(config, 1, ENDPOINT_HTTP, "127.0.0.1:4");
    assert_false(config->endpoints[0].proxy_protocol);
    assert_true(config->endpoints[1].proxy_protocol);
    config_free(config);

    config = parsed("allow-scenarios = on", FLAGS("--allow-scenarios", "off"));
    assert_false(config->allow_scenarios);
    config_free(config);
}

static void relative_paths_start_at_the_file(void **state)
{
    (void)state;
    struct config *config = parsed("root = \"my #1 site\"\nadmin = unix:run/admin\naccess-log = -\n"
                                   "listen-tls = [::]:443\ntls-cert = a.crt\ntls-key = /a.key\n"
                                   "[site b]\nroot = /b\ntls-key = b.key\ntls-cert = ../b.crt",
                                   NO_FLAGS);
    assert_string_equal(config->first_root, "/etc/web/my #1 site");
    assert_string_equal(config->access_log, "-");
    assert_int_equal(config->endpoint_count, 2);
    expect_endpoint(config, 0, ENDPOINT_ADMIN, "unix:/etc/web/run/admin");
    assert_int_equal(config->chain_count, 2);
    assert_string_equal(config->certificates[0].chain_file, "/etc/web/a.crt");
    assert_string_equal(config->certificates[0].key_file, "/a.key");
    assert_string_equal(config->certificates[1].chain_file, "/etc/web/../b.crt");
    assert_string_equal(config->certificates[1].key_file, "/etc/web/b.key");
    config_free(config);
}

static void long_lines_survive_up_to_the_limit(void **state)
{
    (void)state;
    const char *start = "root = /\nheader = ";
    struct buffer text = {0};
    buffer_printf(&text, "%sContent-Security-Policy: default-src 'self'", start);
    while (text.length < 6000)
        buffer_printf(&text, " ; img-src https://a.example/#x;");
    struct config *config = parsed(text.data, NO_FLAGS);
    assert_string_equal(last_value(config), text.data + strlen(start));
    config_free(config);

    while (text.length < CONFIG_LINE_MAX + strlen(start))
        buffer_printf(&text, "x");
    expect_refusal(buffer_span(&text), NO_FLAGS, "a.conf:2: the line is longer than 16384 bytes");
    while (text.length <= CONFIG_SIZE_MAX)
        buffer_printf(&text, "%4096s", "");
    expect_refusal(buffer_span(&text), NO_FLAGS, "larger than 4 MiB");
    buffer_free(&text);
}

static void long_headings_are_whole(void **state)
{
    (void)state;
    expect_refusal(
        SPAN("[site a-long-name.example.com another-long-name.example.com last.example]\n"
             "root = /a\n[Site last.example] # again\nroot = /b"),
        NO_FLAGS, "last.example");
}

static void counts_are_bounded(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int i = 0; i <= ENDPOINTS_MAX; i++)
        buffer_printf(&text, "listen = 127.0.0.1:0\n");
    expect_refusal(buffer_span(&text), NO_FLAGS, "more than 64 listeners");
    buffer_free(&text);
    for (int i = 0; i <= CERTIFICATES_MAX; i++)
        buffer_printf(&text, "tls-cert = a\n");
    expect_refusal(buffer_span(&text), NO_FLAGS, "more than 1024 certificates");
    buffer_free(&text);
    for (int i = 0; i < 999; i++)
        buffer_printf(&text, "header = /%d A: %0999d\n", i, i);
    for (int i = 0; i < 100; i++)
        buffer_printf(&text, "[site a%d]\nroot = /\n", i);
    expect_refusal(buffer_span(&text), NO_FLAGS, "more than 32 MiB");
    expect_refusal(buffer_span(&text), FLAGS("--root=/", "--fallback=/a"), "than 1000 settings");
    buffer_free(&text);
}

static bool differ(const char *a, const char *b, const char *name)
{
    struct config *first = parsed(a, NO_FLAGS);
    struct config *second = parsed(b, NO_FLAGS);
    bool differs = config_differs(first, second, setting_find(span_of(name), "", &error));
    config_free(first);
    config_free(second);
    return differs;
}

static void changes_are_noticed(void **state)
{
    (void)state;
    assert_false(differ("", "listen = 127.0.0.1:8080", "listen"));
    assert_false(differ("user = a\nworkers = 2", "workers = 2", "workers"));
    assert_true(differ("", "user = a", "user"));
    assert_true(differ("listen = [::]:1", "listen = [::]:1\nlisten = [::]:2", "listen"));
}

static void units_scale_and_refuse_overflow(void **state)
{
    (void)state;
    uint64_t value;
    assert_true(units_bytes(SPAN("1.5 MiB"), &value));
    assert_int_equal(value, 3 << 19);
    assert_true(units_duration_ms(SPAN("0.25s"), &value));
    assert_int_equal(value, 250);
    assert_true(units_duration_ms(SPAN("1h 30min1.5s"), &value));
    assert_int_equal(value, 5401500);
    assert_false(units_duration_ms(SPAN("1h30"), &value));
    assert_false(units_duration_ms(SPAN("999999999d999999999d"), &value));
    static const char *const bad[] = {"",       "K",     "-1",   "1.",
                                      "1.024K", "1.2.3", "1M1K", "99999999999999G"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(units_bytes(span_of(bad[i]), &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_match_the_modules),
        cmocka_unit_test(files_as_people_save_them),
        cmocka_unit_test(errors_give_place_and_cause),
        cmocka_unit_test(bad_flags_are_named),
        cmocka_unit_test(a_flag_wins),
        cmocka_unit_test(relative_paths_start_at_the_file),
        cmocka_unit_test(long_lines_survive_up_to_the_limit),
        cmocka_unit_test(long_headings_are_whole),
        cmocka_unit_test(counts_are_bounded),
        cmocka_unit_test(changes_are_noticed),
        cmocka_unit_test(units_scale_and_refuse_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
