#include "net/tls/pem.h"

#include "base/encoding.h"
#include "base/list.h"

#define DASHES "-----"
#define BEGIN SPAN(DASHES "BEGIN ")
#define END SPAN(DASHES "END ")

enum { BASE64_LINE = 64 };

struct scan {
    struct span label; /* of the open block; absent between blocks */
    bool has_data;
    unsigned line, begun_at;
    struct pem_fault fault;
};

static bool ends_with(struct span text, struct span end)
{
    return text.length >= end.length && span_equals(span_skip(text, text.length - end.length), end);
}

/* Absent unless the line is `opening`, a label and dashes. */
static struct span label_of(struct span line, struct span opening)
{
    if (!span_starts_with(line, opening) || !ends_with(line, SPAN(DASHES)))
        return (struct span){0};
    return span_between(line.data + opening.length, line.data + line.length - strlen(DASHES));
}

/* A certificate, or something that is often kept beside one and holds none. */
static bool is_known(struct span label)
{
    static const char *const labels[] = {
        "CERTIFICATE",         "X509 CERTIFICATE",        "TRUSTED CERTIFICATE",
        "CERTIFICATE REQUEST", "NEW CERTIFICATE REQUEST", "X509 CRL"};
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (span_equals(label, span_of(labels[i])))
            return true;
    return ends_with(label, SPAN(" KEY")) || ends_with(label, SPAN(" PARAMETERS"));
}

static bool is_base64(char c)
{
    c = ascii_lower(c);
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '+' || c == '/';
}

/* Comments, and what `openssl` prints about a certificate, may stand between blocks. */
static const char *fault_between_blocks(struct span line)
{
    size_t base64_length = 0;
    for (size_t i = 0; i < line.length; i++) {
        if ((uint8_t)line.data[i] < ' ' && line.data[i] != '\t')
            return "has binary data: convert a DER certificate with `openssl x509 -inform DER`";
        base64_length += is_base64(line.data[i]);
    }
    if (line.data[0] == '#')
        return NULL;
    if (pem_find(line, BEGIN) && !span_starts_with(line, BEGIN))
        return "has other text before -----BEGIN";
    if (pem_find(line, SPAN("-BEGIN")) || pem_find(line, SPAN("BEGIN CERTIFICATE")))
        return "is not a proper BEGIN line, such as -----BEGIN CERTIFICATE-----";
    if (span_starts_with(line, END) || (base64_length == line.length && line.length >= BASE64_LINE))
        return "is part of a block that has no proper BEGIN line";
    return NULL;
}

static const char *fault_in_line(struct scan *scan, struct span line)
{
    if (scan->label.data) {
        if (!pem_find(line, SPAN("--"))) {
            scan->has_data = true;
            return NULL;
        }
        bool matches = span_equals(label_of(line, END), scan->label);
        scan->label = (struct span){0};
        if (!matches)
            return "should be the END line of the block above it";
        return scan->has_data ? NULL : "ends a block that is empty";
    }
    scan->label = label_of(line, BEGIN);
    scan->has_data = false;
    scan->begun_at = scan->line;
    if (!scan->label.data)
        return fault_between_blocks(line);
    return is_known(scan->label) ? NULL : "begins a block that is neither a certificate nor a key";
}

/* Takes off `line` an END line that something follows, or else all of it. */
static struct span next_part(struct span *line)
{
    struct span whole = span_trim(*line);
    while (span_starts_with(whole, UTF8_BOM))
        whole = span_trim(utf8_skip_bom(whole));
    const char *dashes =
        span_starts_with(whole, END) ? pem_find(span_skip(whole, END.length), SPAN(DASHES)) : NULL;
    struct span part = dashes ? span_between(whole.data, dashes + strlen(DASHES)) : whole;
    *line = span_skip(whole, part.length);
    return part;
}

static struct span next_line(struct span *text)
{
    size_t length = 0;
    while (length < text->length && text->data[length] != '\n' && text->data[length] != '\r')
        length++;
    struct span line = {text->data, length};
    *text = span_skip(*text, length);
    *text = span_skip(*text, span_starts_with(*text, SPAN("\r\n")) ? 2 : text->length > 0);
    return line;
}

struct pem_fault pem_tidy(struct span text, struct buffer *tidied)
{
    struct scan scan = {0};
    buffer_reserve(tidied, 2 * text.length + 1); /* growing would leave copies of a key behind */
    while (text.length > 0) {
        struct span line = next_line(&text);
        scan.line++;
        for (struct span part; (part = next_part(&line)).length > 0;) {
            const char *cause = fault_in_line(&scan, part);
            if (cause && !scan.fault.cause)
                scan.fault = (struct pem_fault){scan.line, cause};
            buffer_append(tidied, part);
            buffer_append(tidied, SPAN("\n"));
        }
    }
    if (scan.label.data && !scan.fault.cause)
        return (struct pem_fault){scan.begun_at, "begins a block that has no END line"};
    return scan.fault;
}
