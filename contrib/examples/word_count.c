/* An HTTP service that awaits a file, then a pool job that counts its words. The admin endpoints
 * show each callback under the name that it is given here.
 *
 *   cc word_count.c $(pkg-config --cflags --libs phased) -o word_count
 *   ./word_count FILE 127.0.0.1:8080 127.0.0.1:8081 */
#include <ctype.h>
#include <phased/phased.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_MAX = 16 * 1024 * 1024 };

static ph_loop *loop;

struct count {
    ph_request *request;
    ph_promise *counted;
    char *text;
    size_t length, words;
};

static void count_words(void *arg) /* on the pool */
{
    struct count *count = arg;
    const unsigned char *text = (const unsigned char *)count->text;
    for (size_t i = 0; i < count->length; i++)
        count->words += !isspace(text[i]) && (i == 0 || isspace(text[i - 1]));
}

static void words_counted(void *arg)
{
    struct count *count = arg;
    ph_promise_resolve(count->counted, &count->words);
}

static void file_read(int err, char *data, size_t length, void *arg)
{
    struct count *count = arg;
    count->text = data;
    count->length = length;
    if (!err)
        err = ph_queue_work(loop, "count words", count_words, words_counted, count);
    if (err)
        ph_promise_reject(count->counted, err);
}

static void answer(struct count *count, int status, const char *text)
{
    ph_respond(count->request, status, "text/plain", text, strlen(text));
    ph_promise_release(count->counted);
    free(count->text);
    free(count);
}

static void send_count(ph_promise *next, void *words, void *arg)
{
    (void)next;
    char text[32];
    snprintf(text, sizeof text, "%zu\n", *(size_t *)words);
    answer(arg, 200, text);
}

static void send_error(ph_promise *next, int err, void *arg)
{
    (void)next;
    answer(arg, 500, strerror(-err));
}

static void handle(ph_request *request, void *path)
{
    struct count *count = calloc(1, sizeof *count);
    if (!count) {
        ph_respond(request, 503, NULL, NULL, 0);
        return;
    }
    count->request = request;
    int err = ph_promise_new(loop, "word count", &count->counted);
    if (!err)
        err = ph_promise_then(count->counted, "send count", send_count, send_error, count, NULL);
    if (!err)
        err = ph_read_file(loop, "read text", path, FILE_MAX, file_read, count);
    if (err)
        send_error(NULL, err, count);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: word_count FILE ADDRESS ADMIN_ADDRESS\n", stderr);
        return 2;
    }
    ph_admin *admin = NULL;
    ph_http_server *server = NULL;
    int err = ph_loop_new(0, &loop);
    if (!err)
        err = ph_admin_start(&loop, 1, argv[3], NULL, &admin);
    if (!err)
        err = ph_http_listen(loop, "word count request", argv[2], handle, argv[1], &server);
    if (!err) {
        fprintf(stderr, "serving on port %u, admin on port %u\n", ph_http_port(server),
                ph_admin_port(admin));
        err = ph_loop_run(loop);
    }
    if (err)
        fprintf(stderr, "word_count: %s\n", strerror(-err));
    ph_admin_stop(admin);
    ph_loop_free(loop);
    return err ? 1 : 0;
}
