/* The HTTP server's series on /metrics. */
#include "http/server.h"

#define AT(member) offsetof(struct http_figures, member)

static const struct figure rows[] = {
    {"phased_http_requests_total", NULL, FIGURE_BY_STATUS, AT(requests),
     "Requests that have ended, by status; 499 if the client left before the response."},
    {"phased_http_request_duration_seconds", NULL, FIGURE_HISTOGRAM, AT(duration),
     "From a request's arrival in the kernel until the kernel has its whole response."},
    {"phased_http_request_stage_seconds", "stage=\"loop\"", FIGURE_HISTOGRAM, AT(loop_wait),
     "A request's duration, split by what it was waiting for."},
    {"phased_http_request_stage_seconds", "stage=\"pool\"", FIGURE_HISTOGRAM, AT(pool_wait), NULL},
    {"phased_http_request_stage_seconds", "stage=\"disk\"", FIGURE_HISTOGRAM, AT(disk_time), NULL},
    {"phased_http_request_stage_seconds", "stage=\"send\"", FIGURE_HISTOGRAM, AT(send_time), NULL},
    {"phased_http_request_stage_seconds", "stage=\"client\"", FIGURE_HISTOGRAM, AT(client_wait),
     NULL},
    {"phased_http_request_stage_seconds", "stage=\"handshake\"", FIGURE_HISTOGRAM,
     AT(handshake_time), NULL},
    {"phased_http_connections", NULL, FIGURE_GAUGE, AT(connections), "Open connections."},
    {"phased_http_connections_total", NULL, FIGURE_COUNTER, AT(accepted), "Connections accepted."},
    {"phased_http_received_bytes_total", NULL, FIGURE_COUNTER, AT(bytes_received),
     "Bytes of HTTP received, after any decryption."},
    {"phased_http_sent_bytes_total", NULL, FIGURE_COUNTER, AT(bytes_sent),
     "Bytes that the kernel took for HTTP connections, after any encryption."},
    {"phased_http_limit_hits_total", "limit=\"header_timeout\"", FIGURE_COUNTER,
     AT(limit_hits[HIT_HEADER_TIMEOUT]),
     "Times that a limit closed, refused or held back a client."},
    {"phased_http_limit_hits_total", "limit=\"idle_timeout\"", FIGURE_COUNTER,
     AT(limit_hits[HIT_IDLE_TIMEOUT]), NULL},
    {"phased_http_limit_hits_total", "limit=\"send_timeout\"", FIGURE_COUNTER,
     AT(limit_hits[HIT_SEND_TIMEOUT]), NULL},
    {"phased_http_limit_hits_total", "limit=\"connections\"", FIGURE_COUNTER,
     AT(limit_hits[HIT_CONNECTIONS]), NULL},
    {"phased_http_limit_hits_total", "limit=\"streams\"", FIGURE_COUNTER,
     AT(limit_hits[HIT_STREAMS]), NULL},
    {"phased_http_limit_hits_total", "limit=\"output\"", FIGURE_COUNTER, AT(limit_hits[HIT_OUTPUT]),
     NULL},
    {"phased_tls_handshakes_total", "result=\"full\"", FIGURE_COUNTER, AT(handshakes_full),
     "TLS handshakes."},
    {"phased_tls_handshakes_total", "result=\"resumed\"", FIGURE_COUNTER, AT(handshakes_resumed),
     NULL},
    {"phased_tls_handshakes_total", "result=\"failed\"", FIGURE_COUNTER, AT(handshakes_failed),
     NULL},
    {"phased_proxy_headers_refused_total", NULL, FIGURE_COUNTER, AT(proxy_headers_refused),
     "Connections closed for a missing or malformed PROXY header."},
};

const struct figure_table http_figure_table = {rows, COUNT_OF(rows), sizeof(struct http_figures)};
