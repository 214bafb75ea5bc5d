/* The public HTTP API, on the server that the daemon uses. */
#include "http/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { ADDED_FIELDS_MAX = 16 * 1024 };

int ph_http_listen(ph_loop *loop, const char *name, const char *address, ph_http_handler *handler,
                   void *arg, ph_http_server **server)
{
    struct error error;
    struct address parsed;
    int fd = address_parse(address, &parsed, &error);
    if (fd == 0)
        fd = listen_on(&parsed, &error);
    if (fd < 0)
        return fd;
    ph_http_server *made = http_server_new(loop, name, HTTP_PUBLIC_API, handler, arg);
    int err = made ? http_server_listen(made, fd) : -ENOMEM;
    if (err) {
        if (made)
            http_server_discard(made);
        close(fd);
        return err;
    }
    *server = made;
    return 0;
}

uint16_t ph_http_port(const ph_http_server *server)
{
    struct address address;
    return address_of_socket(server->listener.fd, &address) == 0 ? address_port(&address) : 0;
}

const char *ph_request_method(const ph_request *request)
{
    return request->strings.data;
}

const char *ph_request_path(const ph_request *request)
{
    return ph_request_method(request) + request->head.method_text.length + 1;
}

const char *ph_request_query(const ph_request *request)
{
    return ph_request_path(request) + request->head.path.length + 1;
}

const char *ph_request_header(const ph_request *request, const char *name)
{
    struct span found;
    struct span value;
    for (struct span lines = request->head.lines; http_next_field(&lines, &found, &value);) {
        if (span_equals_nocase(found, span_of(name))) {
            /* The head is the request's own copy, and a blank or CR follows the value. */
            request->head_copy.data[value.data + value.length - request->head_copy.data] = '\0';
            return value.data;
        }
    }
    return NULL;
}

const char *ph_request_body(const ph_request *request, size_t *length)
{
    *length = request->body.length;
    return request->body.length > 0 ? request->body.data : "";
}

int ph_response_header(ph_request *request, const char *name, const char *value)
{
    struct buffer *fields = &request->added_fields;
    if (!http_is_token(span_of(name)) || http_is_reserved_field(span_of(name)) ||
        !http_is_field_value(span_of(value)))
        return -EINVAL;
    if (fields->length + strlen(name) + strlen(value) + strlen(": \r\n") > ADDED_FIELDS_MAX)
        return -E2BIG;
    return buffer_printf(fields, "%s: %s\r\n", name, value) ? 0 : -ENOMEM;
}

struct body_copy {
    struct ref ref;
    char bytes[];
};

static void free_body_copy(struct ref *ref)
{
    free(ref);
}

static int copy_body(const void *body, size_t length, struct piece *piece)
{
    if (length == 0)
        return 0;
    struct body_copy *copy = length < SIZE_MAX / 2 ? malloc(sizeof *copy + length) : NULL;
    if (!copy)
        return -ENOMEM;
    copy->ref = (struct ref){1, free_body_copy};
    memcpy(copy->bytes, body, length);
    *piece = (struct piece){.data = copy->bytes, .length = length, .owner = &copy->ref};
    return 0;
}

int ph_respond(ph_request *request, int status, const char *content_type, const void *body,
               size_t length)
{
    struct http_response response = {.status = status};
    int err = status < 200 || status >= STATUS_CODE_LIMIT ? -EINVAL : 0;
    if (!err && content_type)
        err = ph_response_header(request, "Content-Type", content_type);
    if (!err)
        err = request->added_fields.failed ? -ENOMEM : copy_body(body, length, &response.content);
    if (err) {
        http_respond_status(request, 500, SPAN(""));
        return err;
    }
    response.fields[0] = buffer_span(&request->added_fields);
    http_respond(request, &response);
    ref_drop(response.content.owner);
    return 0;
}
