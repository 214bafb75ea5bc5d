#include "http/syntax/conditions.h"

#include "http/syntax/syntax.h"

bool date_is_placeholder(time_t date)
{
    enum {
        YEAR_1990 = 631152000,  /* before it: the epoch (Nix), 1980 (ZIP, buildpacks), 1985 (npm) */
        YEAR_2000 = 946684800,  /* Bazel's tar files */
        YEAR_2010 = 1262304000, /* Bazel's JAR files */
        CARGO_DATE = 1153704088,
    };
    return date < YEAR_1990 || date == YEAR_2000 || date == YEAR_2010 || date == CARGO_DATE;
}

/* Cutting at commas can split a stranger's tag, but no part of one is a whole, quoted tag. */
bool http_next_etag(struct span *list, bool weak_matches, struct span *etag)
{
    if (list->length == 0)
        return false;
    *etag = span_trim(span_cut(list, ','));
    if (weak_matches && span_starts_with(*etag, SPAN("W/")))
        *etag = span_skip(*etag, 2);
    return true;
}

static bool lists_etag(struct span list, struct span etag, bool weak_matches)
{
    if (span_equals(list, SPAN("*")))
        return true;
    for (struct span member; http_next_etag(&list, weak_matches, &member);)
        if (span_equals(member, etag))
            return true;
    return false;
}

static bool date_applies(struct span field, const struct validators *validators, time_t *date)
{
    return field.data && validators->modified != 0 && http_parse_date(field, date);
}

int conditions_evaluate(const struct http_head *head, const struct validators *validators)
{
    const struct span *fields = head->fields;
    time_t date = 0;
    if (fields[FIELD_IF_MATCH].data) {
        if (!lists_etag(fields[FIELD_IF_MATCH], validators->etag, false))
            return 412;
    } else if (date_applies(fields[FIELD_IF_UNMODIFIED_SINCE], validators, &date) &&
               validators->modified > date) {
        return 412;
    }
    if (fields[FIELD_IF_NONE_MATCH].data)
        return lists_etag(fields[FIELD_IF_NONE_MATCH], validators->etag, true) ? 304 : 0;
    bool dated = date_applies(fields[FIELD_IF_MODIFIED_SINCE], validators, &date);
    return dated && validators->modified <= date ? 304 : 0;
}

bool conditions_allow_range(struct span if_range, const struct validators *validators)
{
    if (!if_range.data || span_equals(if_range, validators->etag))
        return true;
    /* A date is no strong validator while the file can still change within that second. */
    time_t date = 0;
    return date_applies(if_range, validators, &date) && date == validators->modified &&
           date < time(NULL);
}
