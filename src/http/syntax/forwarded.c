#include "http/syntax/forwarded.h"

/* Takes the last entry that is not empty off a list. Returns an empty one when none is left. */
static struct span take_last(struct span *list)
{
    struct span entry = {0};
    while (entry.length == 0 && list->length > 0) {
        const char *comma = memrchr(list->data, ',', list->length);
        entry = span_trim(span_between(comma ? comma + 1 : list->data, list->data + list->length));
        list->length = comma ? (size_t)(comma - list->data) : 0;
    }
    return entry;
}

/* Some proxies add the port: 192.0.2.7:4711 or [2001:db8::7]:4711. */
static bool parse_entry(struct span entry, struct peer *peer)
{
    if (peer_parse(entry, peer))
        return true;
    struct span port = entry;
    struct span address;
    if (span_starts_with(entry, SPAN("["))) {
        address = span_skip(span_cut(&port, ']'), 1);
        if (!port.data || span_cut(&port, ':').length > 0)
            return false;
    } else {
        address = span_cut(&port, ':');
    }
    uint64_t number;
    return (!port.data || span_to_number(port, &number)) && peer_parse(address, peer);
}

void forwarded_client(const struct http_head *head, const struct cidr_list *trusted,
                      struct peer *client, bool *https)
{
    struct span addresses = head->fields[FIELD_FORWARDED_FOR];
    struct span schemes = head->fields[FIELD_FORWARDED_PROTO];
    while (cidr_list_contains(trusted, client)) {
        struct span scheme = take_last(&schemes);
        if (span_equals_nocase(scheme, SPAN("https")))
            *https = true;
        else if (span_equals_nocase(scheme, SPAN("http")))
            *https = false;
        if (!parse_entry(take_last(&addresses), client))
            return;
    }
}
