#include "http/syntax/chunked.h"

#include "http/syntax/head.h"
#include "http/syntax/syntax.h"

enum state {
    SIZE_START,
    SIZE,
    SIZE_BLANK,
    EXTENSION,
    QUOTED,
    ESCAPED,
    SIZE_LF,
    DATA,
    DATA_CR,
    DATA_LF,
    TRAILER_START,
    TRAILER_NAME,
    TRAILER_VALUE,
    TRAILER_LF,
    LAST_LF,
    DONE,
    MALFORMED
};

static enum state expect(bool holds, enum state next)
{
    return holds ? next : MALFORMED;
}

static enum state after_size(char c)
{
    return c == ' ' || c == '\t' ? SIZE_BLANK : expect(c == ';', EXTENSION);
}

static enum state in_size(struct chunked *chunked, char c)
{
    int digit = hex_digit(c);
    if (digit >= 0 && chunked->size <= INT64_MAX >> 4) {
        chunked->size = chunked->size << 4 | (unsigned)digit;
        return SIZE;
    }
    return expect(chunked->state == SIZE, c == '\r' ? SIZE_LF : after_size(c));
}

static enum state in_extension(char c)
{
    if (c == '\r' || c == '"')
        return c == '"' ? QUOTED : SIZE_LF;
    return expect(http_is_token_char(c) || c == '=' || after_size(c) != MALFORMED, EXTENSION);
}

static enum state step(struct chunked *chunked, char c)
{
    switch (chunked->state) {
    case SIZE_START:
    case SIZE:
        return in_size(chunked, c);
    case SIZE_BLANK:
        return after_size(c);
    case EXTENSION:
        return in_extension(c);
    case QUOTED:
        return c == '"' ? EXTENSION : expect(http_is_value_char(c), c == '\\' ? ESCAPED : QUOTED);
    case ESCAPED:
        return expect(http_is_value_char(c), QUOTED);
    case SIZE_LF:
        return expect(c == '\n', chunked->size > 0 ? DATA : TRAILER_START);
    case DATA_CR:
        return expect(c == '\r', DATA_LF);
    case DATA_LF:
        return expect(c == '\n', SIZE_START);
    case TRAILER_START:
        return c == '\r' ? LAST_LF : expect(http_is_token_char(c), TRAILER_NAME);
    case TRAILER_NAME:
        return c == ':' ? TRAILER_VALUE : expect(http_is_token_char(c), TRAILER_NAME);
    case TRAILER_VALUE:
        return c == '\r' ? TRAILER_LF : expect(http_is_value_char(c), TRAILER_VALUE);
    case TRAILER_LF:
        return expect(c == '\n', TRAILER_START);
    default:
        return expect(chunked->state == LAST_LF && c == '\n', DONE);
    }
}

enum chunked_result chunked_decode(struct chunked *chunked, struct span *input,
                                   struct span *content)
{
    *content = (struct span){0};
    while (input->length > 0 && chunked->state != DATA) {
        chunked->state = step(chunked, input->data[0]);
        *input = span_skip(*input, 1);
        if (chunked->state == MALFORMED || ++chunked->overhead > HTTP_HEAD_MAX)
            return CHUNKED_MALFORMED;
        if (chunked->state == DONE)
            return CHUNKED_DONE;
    }
    if (input->length > 0) {
        size_t length = input->length < chunked->size ? input->length : (size_t)chunked->size;
        *content = (struct span){input->data, length};
        *input = span_skip(*input, length);
        chunked->size -= length;
        chunked->overhead = 0;
        if (chunked->size == 0)
            chunked->state = DATA_CR;
    }
    return CHUNKED_MORE;
}
