#include "base/units.h"

#include "base/list.h"

struct unit {
    const char *name;
    uint64_t factor;
};

static const struct unit duration_units[] = {{"ms", 1},      {"s", 1000},    {"sec", 1000},
                                             {"m", 60000},   {"min", 60000}, {"h", 3600000},
                                             {"d", 86400000}};
static const struct unit byte_units[] = {{"", 1},         {"b", 1},         {"k", 1 << 10},
                                         {"kb", 1 << 10}, {"kib", 1 << 10}, {"m", 1 << 20},
                                         {"mb", 1 << 20}, {"mib", 1 << 20}, {"g", 1 << 30},
                                         {"gb", 1 << 30}, {"gib", 1 << 30}};

/* Three digits after a point could as well be thousands, so they are refused. */
enum { DECIMALS_MAX = 2 };

static bool scale(struct span number, uint64_t factor, uint64_t *result)
{
    struct span decimals = number;
    uint64_t whole;
    uint64_t fraction = 0;
    if (!span_to_number(span_cut(&decimals, '.'), &whole))
        return false;
    if (decimals.data && (decimals.length > DECIMALS_MAX || !span_to_number(decimals, &fraction)))
        return false;
    fraction *= factor;
    for (size_t i = 0; i < decimals.length; i++)
        fraction /= 10;
    return !__builtin_mul_overflow(whole, factor, result) &&
           !__builtin_add_overflow(*result, fraction, result);
}

static bool is_numeric(char c)
{
    return (c >= '0' && c <= '9') || c == '.';
}

/* Takes the longest run of numeric characters, or of others, from the front of `text`. */
static struct span take_run(struct span *text, bool numeric)
{
    struct span run = {text->data, 0};
    while (run.length < text->length && is_numeric(run.data[run.length]) == numeric)
        run.length++;
    *text = span_skip(*text, run.length);
    return run;
}

static bool take_quantity(struct span *text, const struct unit *units, size_t count,
                          uint64_t *result)
{
    struct span number = take_run(text, true);
    struct span unit = span_trim(take_run(text, false));
    for (size_t i = 0; i < count; i++)
        if (span_equals_nocase(unit, span_of(units[i].name)))
            return scale(number, units[i].factor, result);
    return false;
}

bool units_duration_ms(struct span text, uint64_t *ms)
{
    uint64_t total = 0;
    do {
        uint64_t part;
        if (!take_quantity(&text, duration_units, COUNT_OF(duration_units), &part) ||
            part > DURATION_MS_MAX - total)
            return false;
        total += part;
    } while (text.length);
    *ms = total;
    return true;
}

bool units_bytes(struct span text, uint64_t *bytes)
{
    return take_quantity(&text, byte_units, COUNT_OF(byte_units), bytes) && !text.length;
}

bool units_switch(struct span text, bool *on)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (span_equals_nocase(text, span_of(words[i]))) {
            *on = i % 2;
            return true;
        }
    }
    return false;
}
