/* The input is an Accept-Encoding field, which is tried with every set of siblings. */
#include "fuzz.h"
#include "http/syntax/codings.h"

static enum coding choose_with(struct span field, const char *weight, enum coding coding,
                               unsigned offered)
{
    struct buffer longer = {0};
    buffer_append(&longer, field);
    buffer_append(&longer, SPAN(","));
    buffer_append(&longer, coding_names[coding].token);
    require(buffer_append(&longer, span_of(weight)));
    enum coding chosen = coding_choose(buffer_span(&longer), offered);
    buffer_free(&longer);
    return chosen;
}

void fuzz(struct span input)
{
    struct span lower = isolate(input);
    for (size_t i = 0; i < lower.length; i++)
        ((char *)lower.data)[i] = ascii_lower(lower.data[i]);
    const unsigned all = (1U << CODING_COUNT) - 1;
    enum coding best = coding_choose(input, all);
    require(coding_choose(lower, all) == best);

    for (unsigned offered = 1U << CODING_IDENTITY; offered <= all; offered += 2) {
        enum coding chosen = coding_choose(input, offered);
        require(offered & 1U << chosen);
        require(chosen == best || !(offered & 1U << best));
        require(chosen == CODING_IDENTITY || contains(lower, coding_names[chosen].token) ||
                contains(lower, SPAN("*")));
    }
    /* The last word on a coding decides. */
    enum coding sibling = (enum coding)(1 + roll(CODING_COUNT - 1));
    require(choose_with(input, ";q=0", sibling, all) != sibling);
    require(choose_with(input, "", sibling, 1U << sibling) == sibling);
    release(lower);
}
