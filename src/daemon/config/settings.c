#include "daemon/config/settings.h"

#include "base/bounds.h"
#include "base/units.h"
#include "daemon/config/config.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { NAME_LENGTH_MAX = 48 };

static bool is_word(const char *value, const char *word)
{
    return span_equals_nocase(span_of(value), span_of(word));
}

static void *field(const struct setting *setting, struct config *config)
{
    return (char *)config + setting->offset;
}

static int store_number(const struct setting *setting, struct config *config, uint64_t number,
                        const char *unit, struct error *error)
{
    if (number < setting->least || number > setting->most)
        return error_set(error, -EINVAL, "it must be from %" PRIu64 " to %" PRIu64 "%s",
                         setting->least, setting->most, unit);
    *(uint64_t *)field(setting, config) = number;
    return 0;
}

static int parse_count(const struct setting *setting, const char *value, struct config *config,
                       struct error *error)
{
    if (is_word(value, "auto") && is_word(setting->fallback, "auto"))
        return 0;
    uint64_t number;
    if (!span_to_number(span_of(value), &number))
        return error_set(error, -EINVAL, "'%s' is not a whole number", value);
    return store_number(setting, config, number, "", error);
}

static int parse_duration(const struct setting *setting, const char *value, struct config *config,
                          struct error *error)
{
    uint64_t ms = 0;
    if (!is_word(value, "0") && !units_duration_ms(span_of(value), &ms))
        return error_set(error, -EINVAL, "'%s' is not a duration such as 250ms, 1.5s, 2m or 1h",
                         value);
    return store_number(setting, config, ms, " ms", error);
}

static int parse_size(const struct setting *setting, const char *value, struct config *config,
                      struct error *error)
{
    uint64_t bytes;
    if (!units_bytes(span_of(value), &bytes))
        return error_set(error, -EINVAL, "'%s' is not a size such as 4096, 64K, 16M or 1G", value);
    return store_number(setting, config, bytes, " bytes", error);
}

static int parse_cache_size(const struct setting *setting, const char *value, struct config *config,
                            struct error *error)
{
    config->cache_size_auto = is_word(value, "auto");
    return parse_size(setting, config->cache_size_auto ? "64M" : value, config, error);
}

static int parse_switch(const struct setting *setting, const char *value, struct config *config,
                        struct error *error)
{
    if (!units_switch(span_of(value), field(setting, config)))
        return error_set(error, -EINVAL, "'%s' is neither on nor off", value);
    return 0;
}

static int parse_text(const struct setting *setting, const char *value, struct config *config,
                      struct error *error)
{
    (void)error;
    *(const char **)field(setting, config) = is_word(value, "off") ? NULL : value;
    return 0;
}

static int parse_format(const struct setting *setting, const char *value, struct config *config,
                        struct error *error)
{
    (void)setting;
    if (!is_word(value, "combined") && !is_word(value, "json"))
        return error_set(error, -EINVAL, "'%s' is neither combined nor json", value);
    config->access_format = is_word(value, "json") ? ACCESS_JSON : ACCESS_COMBINED;
    return 0;
}

static bool is_wildcard(const struct address *address)
{
    return address->any.sa_family == AF_INET ? address->v4.sin_addr.s_addr == htonl(INADDR_ANY)
                                             : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

/* The socket does not exist yet, so its folder's identity stands for all ways to spell the path. */
static bool same_socket_file(struct sockaddr_un a, struct sockaddr_un b)
{
    struct stat a_folder, b_folder;
    return strcmp(basename(a.sun_path), basename(b.sun_path)) == 0 &&
           stat(dirname(a.sun_path), &a_folder) == 0 && stat(dirname(b.sun_path), &b_folder) == 0 &&
           a_folder.st_dev == b_folder.st_dev && a_folder.st_ino == b_folder.st_ino;
}

/* Whether the kernel would refuse to listen on both. */
static bool addresses_clash(const struct address *a, const struct address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    bool same = a->length == b->length && memcmp(&a->any, &b->any, a->length) == 0;
    if (a->any.sa_family == AF_UNIX)
        return same || same_socket_file(a->local, b->local);
    return address_port(a) != 0 && address_port(a) == address_port(b) &&
           (same || is_wildcard(a) || is_wildcard(b));
}

static int check_last_endpoint(const struct config *config, struct error *error)
{
    static const char *const names[] = {"listen", "listen-tls", "admin"};
    const struct endpoint *last = &config->endpoints[config->endpoint_count - 1];
    for (const struct endpoint *other = config->endpoints; other < last; other++) {
        if (!addresses_clash(&other->address, &last->address))
            continue;
        char texts[2][ADDRESS_TEXT_MAX];
        address_format(&last->address, texts[0]);
        address_format(&other->address, texts[1]);
        return error_set(error, -EINVAL, "%s is already in use by %s = %s", texts[0],
                         names[other->kind], texts[1]);
    }
    return 0;
}

static int parse_endpoint(const struct setting *setting, const char *value, struct config *config,
                          struct error *error)
{
    enum endpoint_kind kind = (enum endpoint_kind)setting->offset;
    if (is_word(value, "off"))
        return 0;
    if (config->endpoint_count == ENDPOINTS_MAX)
        return error_set(error, -EINVAL, "more than %d listeners", ENDPOINTS_MAX);
    struct endpoint *endpoint = &config->endpoints[config->endpoint_count++];
    endpoint->kind = kind;
    struct span address = span_of(value);
    const char *last = value + address.length;
    while (last > value && last[-1] != ' ' && last[-1] != '\t')
        last--;
    if (last > value && kind != ENDPOINT_ADMIN && is_word(last, "proxy-protocol")) {
        endpoint->proxy_protocol = true;
        address = span_trim(span_between(value, last));
    } else if (last > value && !span_starts_with(address, SPAN("unix:"))) {
        return error_set(error, -EINVAL, "'%s' is not one address%s", value,
                         kind == ENDPOINT_ADMIN ? "" : ", perhaps followed by proxy-protocol");
    }
    char text[ADDRESS_TEXT_MAX];
    snprintf(text, sizeof text, "%.*s", (int)address.length, address.data);
    int err = address_parse(text, &endpoint->address, error);
    return err ? err : check_last_endpoint(config, error);
}

static int parse_tls_file(const struct setting *setting, const char *value, struct config *config,
                          struct error *error)
{
    size_t *count = field(setting, config);
    if (*count == CERTIFICATES_MAX)
        return error_set(error, -EINVAL, "more than %d certificates", CERTIFICATES_MAX);
    if (!config->certificates &&
        !(config->certificates = calloc(CERTIFICATES_MAX, sizeof *config->certificates)))
        return error_set(error, -ENOMEM, "out of memory");
    ph_certificate *certificate = &config->certificates[(*count)++];
    *(count == &config->key_count ? &certificate->key_file : &certificate->chain_file) = value;
    return 0;
}

static int parse_proxy(const struct setting *setting, const char *value, struct config *config,
                       struct error *error)
{
    (void)setting;
    struct cidr_list *list = &config->trusted_proxies;
    if (is_word(value, "off"))
        return 0;
    if (list->count == PROXIES_MAX)
        return error_set(error, -EINVAL, "more than %d of these", PROXIES_MAX);
    if (!list->all && !(list->all = calloc(PROXIES_MAX, sizeof *list->all)))
        return error_set(error, -ENOMEM, "out of memory");
    return cidr_parse(value, &list->all[list->count++], error);
}

static int parse_site(const struct setting *setting, const char *value, struct config *config,
                      struct error *error)
{
    return site_set(config->site, setting->name, value, error);
}

static int refuse_include(const struct setting *setting, const char *value, struct config *config,
                          struct error *error)
{
    (void)setting, (void)value, (void)config;
    return error_set(error, -EINVAL, "it belongs in a config file; name that with -c");
}

static int parse_root(const struct setting *setting, const char *value, struct config *config,
                      struct error *error)
{
    if (!config->first_root)
        config->first_root = value;
    return parse_site(setting, value, config, error);
}

#define AT(member) offsetof(struct config, member)
#define SITE (SETTING_IN_SITE | SETTING_PER_SITE)
#define LISTENER (SETTING_REPEATS | SETTING_RESTART | SETTING_ADDRESS)
#define TLS_FILE (SETTING_REPEATS | SETTING_IN_SITE | SETTING_PATH)
#define DAY_MS 86400000
#define GIB (UINT64_C(1) << 30)

const struct setting settings[] = {
    {"root", "DIR", NULL, SITE | SETTING_PATH, parse_root, 0, 0, 0,
     "the folder to serve; without one, a welcome page"},
    {"listen", "ADDR:PORT", "127.0.0.1:8080", LISTENER, parse_endpoint, ENDPOINT_HTTP, 0, 0,
     "serve HTTP here, or on unix:PATH; may end with the word proxy-protocol"},
    {"listen-tls", "ADDR:PORT", NULL, LISTENER, parse_endpoint, ENDPOINT_HTTPS, 0, 0,
     "serve HTTPS and HTTP/2 here; written like listen, whose default it turns off"},
    {"tls-cert", "FILE", NULL, TLS_FILE, parse_tls_file, AT(chain_count), 0, 0,
     "a PEM certificate chain; among several, the client's host name chooses"},
    {"tls-key", "FILE", NULL, TLS_FILE, parse_tls_file, AT(key_count), 0, 0,
     "the PEM key of each tls-cert, in the same order"},
    {"alias", "RULE", NULL, SITE | SETTING_REPEATS | SETTING_WORD_AND_PATH, parse_site, 0, 0, 0,
     "serve another folder below a path, as /PREFIX DIR"},
    {"redirect", "RULE", NULL, SITE | SETTING_REPEATS | SETTING_FIRST_WINS, parse_site, 0, 0, 0,
     "a redirect, as FROM TO [STATUS]; a * that ends FROM is put where TO has one"},
    {"header", "RULE", NULL, SITE | SETTING_REPEATS | SETTING_VERBATIM, parse_site, 0, 0, 0,
     "a response header, as [PATTERN] Name: value"},
    {"mime-type", "RULE", NULL, SITE | SETTING_REPEATS | SETTING_VERBATIM, parse_site, 0, 0, 0,
     "a media type, as .EXTENSION TYPE"},
    {"not-found", "PATH", "off", SITE, parse_site, 0, 0, 0,
     "the site's own 404 page, such as /404.html"},
    {"fallback", "PATH", "off", SITE, parse_site, 0, 0, 0,
     "a single-page app's page, served in place of missing pages"},
    {"clean-urls", "on|off", "on", SITE | SETTING_SWITCH, parse_site, 0, 0, 0,
     "let /about find about.html"},
    {"links-to", "DIR", NULL, SITE | SETTING_REPEATS | SETTING_PATH, parse_site, 0, 0, 0,
     "symbolic links may also lead into this folder"},
    {"dotfiles", "PATTERN", NULL, SITE | SETTING_REPEATS, parse_site, 0, 0, 0,
     "serve the hidden names or paths that match"},
    {"listing", "on|off", "off", SITE | SETTING_SWITCH, parse_site, 0, 0, 0,
     "list the folders that have no index.html"},
    {"auth-file", "FILE", "off", SITE | SETTING_PATH, parse_site, 0, 0, 0,
     "ask for a user and password from this file, as htpasswd writes it"},
    {"allow", "CIDR", NULL, SITE | SETTING_REPEATS, parse_site, 0, 0, 0,
     "answer only clients at this address or in this network"},
    {"compress", "on|off", "on", SITE | SETTING_SWITCH, parse_site, 0, 0, 0,
     "compress text and other files that gain from it, with brotli, zstd or gzip"},
    {"sendfile", "on|off", "off", SITE | SETTING_SWITCH, parse_site, 0, 0, 0,
     "send large files without copying; only if none is ever written in place"},
    {"https-redirect", "on|PORT", "off", SITE | SETTING_SWITCH, parse_site, 0, 0, 0,
     "redirect HTTP to HTTPS, except for ACME challenges"},
    {"trusted-proxy", "CIDR", NULL, SETTING_REPEATS, parse_proxy, 0, 0, 0,
     "believe X-Forwarded-For and X-Forwarded-Proto from this address or network"},
    {"access-log", "FILE", "off", SETTING_PATH, parse_text, AT(access_log), 0, 0,
     "log each request here; - is standard output"},
    {"access-log-format", "FORMAT", "combined", 0, parse_format, 0, 0, 0, "combined or json"},
    {"admin", "ADDR:PORT", "127.0.0.1:8081", SETTING_RESTART | SETTING_ADDRESS, parse_endpoint,
     ENDPOINT_ADMIN, 0, 0, "the dashboard and metrics; or unix:PATH, or off"},
    {"admin-token-file", "FILE", "off", SETTING_PATH, parse_text, AT(admin_token_file), 0, 0,
     "require the word in this file as a bearer token there"},
    {"state-dir", "DIR", NULL, SETTING_RESTART | SETTING_PATH, parse_text, AT(state_dir), 0, 0,
     "keep history here; unless set, in $STATE_DIRECTORY, or else in memory"},
    {"stall-threshold", "TIME", "50ms", 0, parse_duration, AT(stall_threshold_ms), 1, DAY_MS,
     "record a stall when a loop is held up for this long"},
    {"unhealthy-after", "TIME", "1s", 0, parse_duration, AT(unhealthy_ms), 1, DAY_MS,
     "fail /healthz while a loop has been stuck for this long"},
    {"allow-scenarios", "on|off", "off", SETTING_SWITCH, parse_switch, AT(allow_scenarios), 0, 0,
     "let POST /scenario run on, and block, a live worker"},
    {"scenario-time-limit", "TIME", "10s", 0, parse_duration, AT(scenario_limit_ms), 1, DAY_MS,
     "end such a scenario after this long"},
    {"user", "NAME", NULL, SETTING_RESTART, parse_text, AT(user), 0, 0,
     "who to become when started as root; nobody unless set"},
    {"workers", "N", "auto", SETTING_RESTART, parse_count, AT(workers), 1, 1024,
     "event loops; auto is one for each CPU allowed to the process"},
    {"pool-threads", "N", "16", SETTING_RESTART, parse_count, AT(pool_threads), 1, 1024,
     "the most threads that a worker starts for disk work"},
    {"cache-size", "SIZE", "auto", 0, parse_cache_size, AT(cache_size), 0, 1024 * GIB,
     "each worker's memory for files; auto is 64M, or less to fit a memory limit"},
    {"max-connections", "N", "auto", 0, parse_count, AT(max_connections), 1, 1 << 24,
     "for the whole process; at the limit, an idle one or the greediest address gives way"},
    {"max-streams", "N", "100", 0, parse_count, AT(max_streams), 1, 1 << 16,
     "requests at once on an HTTP/2 connection"},
    {"max-output", "SIZE", "256K", 0, parse_size, AT(max_output), 1024, GIB,
     "output queued on a connection before its next request waits"},
    {"max-body", "SIZE", "1M", 0, parse_size, AT(max_body), 0, GIB,
     "the largest request body; 413 past it"},
    {"max-pool-queue", "N", "1024", 0, parse_count, AT(max_pool_queue), 1, 1 << 20,
     "lookups that may wait for a worker's pool; 503 past it"},
    {"header-timeout", "TIME", "20s", 0, parse_duration, AT(header_timeout_ms), 1, DAY_MS,
     "for a whole TLS handshake, request head or request body"},
    {"idle-timeout", "TIME", "75s", 0, parse_duration, AT(idle_timeout_ms), 1, DAY_MS,
     "close a connection that has had no request for this long"},
    {"send-timeout", "TIME", "60s", 0, parse_duration, AT(send_timeout_ms), 1, DAY_MS,
     "close a connection whose response makes no progress for this long"},
    {"stop-delay", "TIME", "0", 0, parse_duration, AT(stop_delay_ms), 0, DAY_MS,
     "after SIGTERM, keep serving this long while /readyz fails"},
    {"stop-timeout", "TIME", "15s", 0, parse_duration, AT(stop_timeout_ms), 0, DAY_MS,
     "then let downloads run for this long"},
    {"include", "GLOB", NULL, SETTING_REPEATS | SETTING_INCLUDES, refuse_include, 0, 0, 0,
     "in a config file: read the files that match, in order of name"},
};
const size_t setting_count = COUNT_OF(settings);

/* Levenshtein's distance. `known` is shorter than NAME_LENGTH_MAX. */
static size_t edit_distance(struct span typed, struct span known)
{
    size_t row[NAME_LENGTH_MAX];
    for (size_t k = 0; k < NAME_LENGTH_MAX; k++)
        row[k] = k;
    for (size_t t = 0; t < typed.length; t++) {
        size_t diagonal = row[0]++;
        for (size_t k = 0; k < known.length; k++) {
            size_t replaced = diagonal + (ascii_lower(typed.data[t]) != known.data[k]);
            diagonal = row[k + 1];
            row[k + 1] = smaller(replaced, smaller(row[k], row[k + 1]) + 1);
        }
    }
    return row[known.length];
}

static const struct setting *nearest_setting(struct span name)
{
    const struct setting *nearest = NULL;
    size_t best = name.length / 2 + 1; /* a name that is further off would only confuse */
    for (const struct setting *each = settings; each < settings + setting_count; each++) {
        struct span known = span_of(each->name);
        size_t distance = edit_distance(name, known);
        if (name.length > 2 && memmem(known.data, known.length, name.data, name.length))
            distance = smaller(distance, name.length / 2);
        if (distance < best) {
            best = distance;
            nearest = each;
        }
    }
    return nearest;
}

const struct setting *setting_find(struct span name, const char *prefix, struct error *error)
{
    for (const struct setting *each = settings; each < settings + setting_count; each++)
        if (span_equals_nocase(name, span_of(each->name)))
            return each;
    name.length = smaller(name.length, NAME_LENGTH_MAX);
    const struct setting *nearest = nearest_setting(name);
    if (nearest)
        error_set(error, 0, "unknown setting '%s%.*s'; did you mean '%s%s'?", prefix,
                  (int)name.length, name.data, prefix, nearest->name);
    else
        error_set(error, 0, "unknown setting '%s%.*s'; phased --help lists them", prefix,
                  (int)name.length, name.data);
    return NULL;
}

int assignment_add(struct list *list, const struct setting *setting, struct place place,
                   struct span value, struct error *error)
{
    struct assignment *made = malloc(sizeof *made + value.length + 1);
    if (!made)
        return error_set(error, -ENOMEM, "out of memory");
    made->setting = setting;
    made->place = place;
    *put_span(made->value, value) = '\0';
    list_append(list, &made->node);
    return 0;
}

bool assignment_replaces(const struct assignment *own, const struct assignment *inherited)
{
    if (own->setting != inherited->setting)
        return false;
    return !(own->setting->flags & SETTING_REPEATS) ||
           site_value_replaces(own->setting->name, span_of(own->value), span_of(inherited->value));
}

void assignments_free(struct list *list)
{
    for (struct list *node; (node = list_shift(list));)
        free(assignment_of(node));
}
