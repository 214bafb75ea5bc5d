#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

char *buffer_grow(struct buffer *buffer, size_t extra)
{
    if (buffer->failed || extra > SIZE_MAX / 4 - buffer->length) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->length + extra + 1;
    if (needed > buffer->capacity) {
        size_t capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->length;
}

bool buffer_append(struct buffer *buffer, struct span bytes)
{
    char *out = buffer_reserve(buffer, bytes.length);
    if (!out)
        return false;
    *put_span(out, bytes) = '\0';
    buffer->length += bytes.length;
    return true;
}

bool buffer_printf(struct buffer *buffer, const char *format, ...)
{
    /* The first try fits most lines; the second knows the exact length. */
    for (size_t wanted = 128; buffer_reserve(buffer, wanted);) {
        size_t room = buffer->capacity - buffer->length;
        va_list args;
        va_start(args, format);
        wanted = (size_t)vsnprintf(buffer->data + buffer->length, room, format, args);
        va_end(args);
        if (wanted < room) {
            buffer->length += wanted;
            return true;
        }
        buffer->data[buffer->length] = '\0';
    }
    return false;
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    if (count == 0)
        return;
    buffer->length -= count;
    memmove(buffer->data, buffer->data + count, buffer->length);
    buffer->data[buffer->length] = '\0';
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
