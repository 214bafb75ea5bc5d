/* The input is three lines: a trusted network, X-Forwarded-Proto and X-Forwarded-For. */
#include "fuzz.h"
#include "http/syntax/forwarded.h"

#include <stdlib.h>

struct verdict {
    struct peer client;
    bool https;
};

static struct verdict judge(const struct cidr_list *trusted, struct peer from,
                            struct span addresses, struct span schemes)
{
    struct http_head head = {0};
    head.fields[FIELD_FORWARDED_FOR] = isolate(addresses);
    head.fields[FIELD_FORWARDED_PROTO] = isolate(schemes);
    struct verdict verdict = {from, false};
    forwarded_client(&head, trusted, &verdict.client, &verdict.https);
    release(head.fields[FIELD_FORWARDED_FOR]);
    release(head.fields[FIELD_FORWARDED_PROTO]);
    return verdict;
}

static bool same_peer(struct peer a, struct peer b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

/* Whatever a stranger writes, a proxy that appends its address and scheme has the last word. */
static void check_cannot_forge(const struct cidr_list *trusted, struct peer stranger,
                               struct span addresses, struct span schemes)
{
    struct verdict direct = judge(trusted, stranger, addresses, schemes);
    require(same_peer(direct.client, stranger) && !direct.https);

    char text[INET6_ADDRSTRLEN];
    peer_format(&stranger, text);
    struct buffer all_addresses = {0};
    struct buffer all_schemes = {0};
    require(buffer_append(&all_addresses, addresses) &&
            buffer_printf(&all_addresses, ", %s", text));
    require(buffer_append(&all_schemes, schemes) && buffer_append(&all_schemes, SPAN(", http")));
    struct verdict proxied = judge(trusted, trusted->all[0].network, buffer_span(&all_addresses),
                                   buffer_span(&all_schemes));
    require(same_peer(proxied.client, stranger) && !proxied.https);
    buffer_free(&all_addresses);
    buffer_free(&all_schemes);
}

void fuzz(struct span input)
{
    char *text = string_of(span_cut(&input, '\n'));
    struct span schemes = span_cut(&input, '\n');
    struct cidr cidr;
    struct error error;
    int err = cidr_parse(text, &cidr, &error);
    free(text);
    if (err)
        return;
    const struct cidr_list trusted = {&cidr, 1};
    require(cidr_list_contains(&trusted, &cidr.network));

    struct peer client = judge(&trusted, cidr.network, input, schemes).client;
    char formatted[INET6_ADDRSTRLEN];
    struct peer again;
    peer_format(&client, formatted);
    require(!client.family || (peer_parse(span_of(formatted), &again) && same_peer(client, again)));
    if (!cidr_list_contains(&trusted, &client))
        check_cannot_forge(&trusted, client, input, schemes);
}
