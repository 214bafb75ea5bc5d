/* Numbers in seven bits to the byte, lowest first; the top bit says that more follow. */
#pragma once

#include <stdint.h>

enum { VARINT_MORE = 0x80, VARINT_BITS = 7, VARINT_MAX = 10 };

static inline uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    for (; value >= VARINT_MORE; value >>= VARINT_BITS)
        *out++ = (uint8_t)(value | VARINT_MORE);
    *out++ = (uint8_t)value;
    return out;
}

static inline uint64_t take_varint(const uint8_t **in, const uint8_t *end)
{
    uint64_t value = 0;
    for (unsigned shift = 0; *in < end && shift < 64; shift += VARINT_BITS) {
        uint8_t byte = *(*in)++;
        value |= (uint64_t)(byte & (VARINT_MORE - 1)) << shift;
        if (byte < VARINT_MORE)
            break;
    }
    return value;
}
