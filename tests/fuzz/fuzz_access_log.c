/* The input is a request's head, malformed or not. What it says must stay text in the log. */
#include "fuzz.h"
#include "http/log/access_line.h"
#include "http/syntax/head.h"

#include <jansson.h>
#include <stdlib.h>

static size_t count_of(struct span text, char wanted)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == wanted;
    return count;
}

static void check_json(struct span line, struct span agent)
{
    json_t *record = json_loadb(line.data, line.length, JSON_REJECT_DUPLICATES, NULL);
    require(json_integer_value(json_object_get(record, "status")) == 200);
    json_t *sent = agent.data ? json_stringn(agent.data, agent.length) : NULL;
    require(!sent || json_equal(sent, json_object_get(record, "user_agent")));
    json_decref(sent);
    json_decref(record);
}

static void check_line(const ph_request *request, enum access_format format)
{
    struct access_formatter formatter = {.format = format};
    char *room = malloc(access_line_bound(request));
    require(room);
    struct timespec now = {.tv_sec = 1700000000};
    struct span line = span_between(room, put_access_line(room, &formatter, request, now));
    require(line.data[--line.length] == '\n');
    for (size_t i = 0; i < line.length; i++)
        require((unsigned char)line.data[i] >= ' ' && line.data[i] != 0x7f);
    if (format == ACCESS_JSON)
        check_json(line, request->head.fields[FIELD_USER_AGENT]);
    else
        require(count_of(line, '"') == 6);
    free(room);
}

void fuzz(struct span input)
{
    const struct peer peer = {.family = AF_INET6, .bytes = {0x20, 0x01, 0x0d, 0xb8}};
    ph_request request = {.peer = &peer, .status = 200};
    struct http_framing framing;
    http_parse_head(input, &request.head, &framing);
    check_line(&request, ACCESS_COMBINED);
    check_line(&request, ACCESS_JSON);
}
