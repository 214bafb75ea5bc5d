#include "fuzz.h"

#include "base/log.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t dice;

static void check_log_line(int priority, const char *message, const char *const *fields)
{
    (void)priority, (void)fields;
    require(!strpbrk(message, "\r\n"));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    log_set_sink(check_log_line);
    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    dice = hash_more(0, input);
    fuzz(input);
    return 0;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

size_t roll(size_t limit)
{
    dice = dice * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(dice >> 33) % limit;
}

uint64_t hash_more(uint64_t hash, struct span bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        hash = (hash ^ (uint8_t)bytes.data[i]) * 1099511628211U;
    return hash * 31 + bytes.length + (bytes.data != NULL);
}

bool contains(struct span text, struct span part)
{
    return text.length >= part.length && memmem(text.data, text.length, part.data, part.length);
}

struct span take(struct span *text, size_t length)
{
    struct span taken = {text->data, length < text->length ? length : text->length};
    if (taken.length > 0)
        *text = span_skip(*text, taken.length);
    return taken;
}

struct span isolate(struct span text)
{
    if (!text.data)
        return text;
    /* The spare byte is in front, since AddressSanitizer lets one byte of malloc(0) be read. */
    char *copy = malloc(text.length + 1);
    require(copy);
    put_span(copy + 1, text);
    return (struct span){copy + 1, text.length};
}

struct span stretch(struct span text, size_t limit)
{
    struct buffer out = {0};
    require(buffer_append(&out, SPAN("")));
    while (text.length > 0) {
        require(buffer_append(&out, span_cut(&text, '~')));
        unsigned power = text.length > 0 ? (unsigned)(text.data[0] - '0') : 10;
        size_t count = (size_t)1 << 2 * (power % 10);
        if (power < 10 && out.length > 0 && out.length + count <= limit) {
            char *room = buffer_reserve(&out, count);
            require(room);
            memset(room, room[-1], count);
            out.length += count;
            take(&text, 1);
        } else if (text.data) {
            require(buffer_append(&out, SPAN("~")));
        }
    }
    struct span copy = isolate(buffer_span(&out));
    buffer_free(&out);
    return copy;
}

void release(struct span copy)
{
    if (copy.data)
        free((char *)copy.data - 1);
}

char *string_of(struct span text)
{
    char *string = strndup(text.data ? text.data : "", text.length);
    require(string);
    return string;
}

bool resave(struct span text, struct span indent, struct buffer *out)
{
    const struct span byte_order_mark = SPAN("\xef\xbb\xbf");
    if (span_starts_with(text, byte_order_mark) || contains(text, SPAN("\r")))
        return false;
    require(buffer_append(out, byte_order_mark));
    while (text.length > 0) {
        buffer_append(out, indent);
        buffer_append(out, span_cut(&text, '\n'));
        require(buffer_append(out, SPAN(" \r\n")));
    }
    return true;
}
