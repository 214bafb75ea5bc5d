/* The input is a target, then field lines, for the real file server on a small tree with secrets in
 * and around it. The request is made twice: from the disk, and from the cache. */
#include "files/files.h"
#include "files/site/setup.h"
#include "rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECRET "\001secret\001"

enum { INPUT_MAX = 12000, LARGE = 300000, WAITS_MAX = 100000 };

static const struct {
    const char *name;
    size_t size; /* each has its own */
} public_files[] = {
    {"root/index.html", 100},    {"root/a.txt", 2000}, {"root/page.html", 150},
    {"root/d/index.html", 1},    {"root/d/b c", 0},    {"root/large", LARGE},
    {"root/.well-known/w", 300},
};
static const char *const folders[] = {"root", "root/d", "root/d/e", "root/.well-known",
                                      "root/.git"};
static const char *const secrets[] = {"secret", "root.txt", "root/.env", "root/.git/a",
                                      "root/.well-known/.a"};
/* These do not unpack to a.txt, so they are served only by their own names. */
static const char *const stale_siblings[] = {"root/a.txt.gz", "root/a.txt.br"};
static const char *const links[][2] = {
    {"root/in", "d"},
    {"root/up", ".."},
    {"root/out", "../secret"},
    {"root/loop", "loop"},
    {"root/large.gz", "../secret"},
    {"root/d/e/index.html", "../../../secret"},
};

static char tree[] = "/tmp/phased-fuzz-XXXXXX";
static char content[LARGE];
static struct sites *sites;
static struct files *files;

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
    (void)st, (void)type, (void)walk;
    return remove(path);
}

static void remove_tree(void)
{
    nftw(tree, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_file(int folder, const char *name, struct span bytes)
{
    const struct timespec times[] = {{.tv_sec = 784111777}, {.tv_sec = 784111777}};
    int fd = openat(folder, name, O_WRONLY | O_CREAT, 0644);
    require(write(fd, bytes.data, bytes.length) == (ssize_t)bytes.length);
    require(futimens(fd, times) == 0 && close(fd) == 0);
}

static void make_tree(void)
{
    require(mkdtemp(tree) && atexit(remove_tree) == 0);
    int top = open(tree, O_DIRECTORY);
    for (size_t i = 0; i < LARGE; i++)
        content[i] = (char)('a' + (i * i >> 5 ^ i) % 26);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        require(mkdirat(top, folders[i], 0755) == 0);
    for (size_t i = 0; i < COUNT_OF(public_files); i++)
        make_file(top, public_files[i].name, (struct span){content, public_files[i].size});
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        make_file(top, secrets[i], SPAN(SECRET));
    for (size_t i = 0; i < COUNT_OF(stale_siblings); i++)
        make_file(top, stale_siblings[i], (struct span){content, 100});
    for (size_t i = 0; i < COUNT_OF(links); i++)
        require(symlinkat(links[i][1], top, links[i][0]) == 0);
    require(mkfifoat(top, "root/fifo", 0644) == 0 && close(top) == 0);
}

static void make_sites(void)
{
    char root[sizeof tree + sizeof "/root"];
    snprintf(root, sizeof root, "%s/root", tree);
    char alias[sizeof root + sizeof "/also /d"];
    snprintf(alias, sizeof alias, "/also %s/d", root);
    struct site *site;
    struct error error;
    sites = sites_new();
    require(sites && sites_add(sites, &site, &error) == 0 && !site_set(site, "root", root, &error));
    require(!site_set(site, "compress", "off", &error));
    require(sites_add(sites, &site, &error) == 0 && !site_set(site, "root", root, &error));
    require(!site_set(site, "compress", "off", &error) && !site_set(site, "alias", alias, &error));
    require(!site_add_host(site, "*.app", &error) &&
            !site_set(site, "fallback", "/index.html", &error));
    require(!site_set(site, "not-found", "/a.txt", &error));
    require(!site_set(site, "header", "*.txt Cache-Control: no-store", &error));
}

static void handle(ph_request *request, void *arg)
{
    (void)arg;
    files_handle(request, files);
}

static bool is_public_size(uint64_t size)
{
    for (size_t i = 0; i < COUNT_OF(public_files); i++)
        if (public_files[i].size == size)
            return true;
    return false;
}

/* Takes the bytes that a Content-Range describes off `body`. */
static void take_part(struct span range, struct span *body)
{
    uint64_t first;
    uint64_t last;
    uint64_t size;
    require(span_equals(span_cut(&range, ' '), SPAN("bytes")));
    require(span_to_number(span_cut(&range, '-'), &first));
    require(span_to_number(span_cut(&range, '/'), &last) && span_to_number(range, &size));
    require(first <= last && last < size && is_public_size(size));
    require(span_equals(take(body, last + 1 - first),
                        span_between(content + first, content + last + 1)));
}

static void check_parts(struct span type, struct span body)
{
    require(span_equals(span_cut(&type, '='), SPAN("multipart/byteranges; boundary")));
    for (;;) {
        if (span_starts_with(body, SPAN("\r\n")))
            take(&body, 2);
        require(span_equals(take(&body, 2), SPAN("--")) &&
                span_equals(take(&body, type.length), type));
        if (span_equals(body, SPAN("--\r\n")))
            return;
        require(span_equals(take(&body, 2), SPAN("\r\n")));
        struct response part = {.lines = body};
        while (span_cut(&body, '\n').length > 1)
            continue;
        part.lines.length -= body.length + 2;
        take_part(response_field(&part, SPAN("Content-Range")), &body);
    }
}

static void check_response(const struct response *response, struct span body)
{
    struct span range = response_field(response, SPAN("Content-Range"));
    struct span location = response_field(response, SPAN("Location"));
    require(!response_field(response, SPAN("Content-Encoding")).data);
    require(response->status < 500 && !contains(body, SPAN(SECRET)));
    require(!location.data ||
            (span_starts_with(location, SPAN("/")) && !span_starts_with(location, SPAN("//")) &&
             !span_starts_with(location, SPAN("/\\"))));
    if (response->status == 200) {
        require(is_public_size(body.length));
        require(span_equals(body, (struct span){content, body.length}));
    } else if (response->status == 206 && range.data) {
        take_part(range, &body);
        require(body.length == 0);
    } else if (response->status == 206) {
        check_parts(response_field(response, SPAN("Content-Type")), body);
    }
}

static struct response ask(struct span text)
{
    struct client *client = rig_connect(OPEN_HTTP1);
    struct span target = span_cut(&text, '\n');
    bool names_host = span_starts_with(text, SPAN("Host:"));
    buffer_append(&client->unsent, SPAN("GET "));
    buffer_append(&client->unsent, span_cut(&target, ' '));
    buffer_append(&client->unsent, names_host ? SPAN(" HTTP/1.1\r\n") : SPAN(" HTTP/1.0\r\n"));
    for (struct span line; (line = span_cut(&text, '\n')).length > 0;) {
        buffer_append(&client->unsent, line);
        buffer_append(&client->unsent, SPAN("\r\n"));
    }
    require(buffer_append(&client->unsent, SPAN("\r\n")));
    client->half_closes = true;
    rig_settle();
    for (int waits = 0; !client->saw_end; waits++) { /* for the thread that checks siblings */
        require(waits < WAITS_MAX && usleep(100) == 0);
        rig_settle();
    }

    struct span bytes = buffer_span(&client->received);
    struct response response = {0};
    /* A request that declares content and sends none gets no final response. */
    if (take_response_head(&bytes, &response) && response.status >= 200 && response.status != 501) {
        require(bytes.length == (response.has_length ? response.length : 0));
        check_response(&response, bytes);
    }
    return response;
}

void fuzz(struct span input)
{
    if (!sites) {
        make_tree();
        make_sites();
    }
    struct span text = stretch(input, INPUT_MAX);
    struct files_limits limits = files_default_limits;
    limits.pool_threads = 2;
    limits.cache_size = roll(4) ? limits.cache_size : roll(8192);
    files = files_new(turned_loop(), sites, &limits);
    require(files);
    rig_start(handle, NULL, 0);
    struct response first = ask(text);
    fake_clock_pass(roll(2) * NS_PER_S);
    struct response second = ask(text);
    require(first.status == second.status && first.length == second.length);
    rig_finish();
    files_free(files);
    rig_settle();
    release(text);
}
