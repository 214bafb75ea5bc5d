#include "daemon/welcome.h"

#include "base/embed.h"

EMBED_FILE(welcome_template, WELCOME_PAGE)

static void append_dashboard(struct buffer *page, const struct sockets *sockets)
{
    for (size_t i = 0; i < sockets->count; i++) {
        const struct endpoint *endpoint = &sockets->all[i].endpoint;
        if (endpoint->kind == ENDPOINT_ADMIN && address_port(&endpoint->address)) {
            char address[ADDRESS_TEXT_MAX];
            address_format(&endpoint->address, address);
            buffer_printf(page,
                          "<a href=\"http://%s/\">Open the dashboard</a> "
                          "<a href=\"http://%s/visualiser\">Watch the event loop</a>",
                          address, address);
            return;
        }
    }
    buffer_printf(
        page,
        "For the dashboard and the visualiser, start with <code>--admin 127.0.0.1:8081</code>.");
}

bool welcome_render(struct buffer *page, const struct sockets *sockets)
{
    const char *marker = "<!-- dashboard -->";
    const char *at = strstr(welcome_template, marker);
    buffer_append(page, span_between(welcome_template, at));
    append_dashboard(page, sockets);
    return buffer_append(page, span_of(at + strlen(marker)));
}

void welcome_respond(ph_request *request, struct span page)
{
    const struct span allow = SPAN("Allow: GET, HEAD, OPTIONS\r\n");
    const struct http_head *head = &request->head;
    if (head->method == HTTP_OPTIONS)
        http_respond(request, &(struct http_response){.status = 204, .fields = {allow}});
    else if (head->method != HTTP_GET && head->method != HTTP_HEAD)
        http_respond_status(request, head->method == HTTP_UNKNOWN ? 501 : 405, allow);
    else if (!span_equals(head->path, SPAN("/")) && !span_equals(head->path, SPAN("/index.html")))
        http_respond_status(request, 404, SPAN(""));
    else
        http_respond(request, &(struct http_response){
                                  .status = 200,
                                  .fields = {SPAN("Content-Type: text/html; charset=utf-8\r\n"
                                                  "Cache-Control: no-cache\r\n")},
                                  .content = {.data = page.data, .length = page.length}});
}
