#include "http/syntax/codings.h"

#include "base/scan.h"

enum { UNLISTED = -1, FULL_WEIGHT = 1000 };

const struct coding_names coding_names[CODING_COUNT] = {
    [CODING_IDENTITY] = {SPAN_INIT("identity"), SPAN_INIT("")},
    [CODING_BR] = {SPAN_INIT("br"), SPAN_INIT(".br")},
    [CODING_ZSTD] = {SPAN_INIT("zstd"), SPAN_INIT(".zst")},
    [CODING_GZIP] = {SPAN_INIT("gzip"), SPAN_INIT(".gz")},
};

/* In thousandths. A malformed weight counts as a refusal, as identity is always understood. */
static int parse_weight(struct span parameter)
{
    if (!parameter.data)
        return FULL_WEIGHT;
    if (!span_equals_nocase(span_trim(span_cut(&parameter, '=')), SPAN("q")))
        return 0;
    struct span fraction = span_trim(parameter);
    struct span whole = span_cut(&fraction, '.');
    if (whole.length > 1 || (whole.length == 1 && whole.data[0] != '0' && whole.data[0] != '1'))
        return 0;
    int weight = span_equals(whole, SPAN("1")) ? FULL_WEIGHT : 0;
    int unit = FULL_WEIGHT;
    for (size_t i = 0; i < fraction.length; i++) {
        if (fraction.data[i] < '0' || fraction.data[i] > '9')
            return 0;
        unit /= 10;
        weight += unit * (fraction.data[i] - '0');
    }
    return weight <= FULL_WEIGHT ? weight : 0;
}

static inline uint64_t mark_separator(uint64_t word)
{
    return mark_equal(word, ',') | mark_equal(word, ';');
}

/* Takes the first item off a list that is not empty, and returns its token. */
static struct span take_item(struct span *list, struct span *parameter)
{
    const char *end = list->data + list->length;
    const char *at = scan(list->data, end, mark_separator);
    struct span token = span_trim(span_between(list->data, at));
    *list = span_between(at < end ? at + 1 : end, end);
    *parameter = at < end && *at == ';' ? span_cut(list, ',') : (struct span){0};
    return token;
}

enum coding coding_choose(struct span accept_encoding, unsigned offered)
{
    int weights[CODING_COUNT] = {UNLISTED, UNLISTED, UNLISTED, UNLISTED};
    int any = 0;
    while (accept_encoding.length > 0) {
        struct span parameter;
        struct span token = take_item(&accept_encoding, &parameter);
        if (span_equals(token, SPAN("*")))
            any = parse_weight(parameter);
        if (span_equals_nocase(token, SPAN("x-gzip")))
            token = coding_names[CODING_GZIP].token;
#pragma GCC unroll 4
        for (enum coding coding = 0; coding < CODING_COUNT; coding++)
            if (span_equals_nocase(token, coding_names[coding].token))
                weights[coding] = parse_weight(parameter);
    }
    enum coding best = CODING_IDENTITY;
    int identity = weights[CODING_IDENTITY] == UNLISTED ? any : weights[CODING_IDENTITY];
    int to_beat = identity > 0 ? identity - 1 : 0;
    for (enum coding coding = CODING_IDENTITY + 1; coding < CODING_COUNT; coding++) {
        int weight = weights[coding] == UNLISTED ? any : weights[coding];
        if (offered & 1U << coding && weight > to_beat) {
            best = coding;
            to_beat = weight;
        }
    }
    return best;
}
