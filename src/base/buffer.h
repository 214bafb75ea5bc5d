/* A growing byte string; all zeros is empty. Failure is sticky: append freely, then test once. */
#pragma once

#include "base/span.h"

struct buffer {
    char *data; /* NUL-terminated once anything was appended */
    size_t length, capacity;
    bool failed;
};

char *buffer_grow(struct buffer *buffer, size_t extra);

/* Makes room for `extra` more bytes and returns where they go, or NULL. Length is unchanged. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    bool fits = extra < buffer->capacity - buffer->length && !buffer->failed;
    return fits ? buffer->data + buffer->length : buffer_grow(buffer, extra);
}

/* These return false if the buffer has failed. */
bool buffer_append(struct buffer *buffer, struct span bytes);
bool buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void buffer_consume(struct buffer *buffer, size_t count);
void buffer_free(struct buffer *buffer);

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->data, buffer->length};
}
