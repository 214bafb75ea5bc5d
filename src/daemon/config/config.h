/* Everything that the operator chose, checked for syntax and sense. It never changes once made. */
#pragma once

#include "base/buffer.h"
#include "daemon/config/settings.h"
#include "files/site/setup.h"
#include "http/log/access_line.h"
#include "net/address.h"
#include "net/tls/context.h"

enum { CONFIG_SIZE_MAX = 4 << 20, CONFIG_LINE_MAX = 16 << 10 };
enum { ENDPOINTS_MAX = 64, CERTIFICATES_MAX = 1024, PROXIES_MAX = 1024 };

enum endpoint_kind { ENDPOINT_HTTP, ENDPOINT_HTTPS, ENDPOINT_ADMIN };

struct endpoint {
    struct address address;
    enum endpoint_kind kind;
    bool proxy_protocol;
    bool implied; /* a default, not the operator's choice */
};

struct config {
    struct list assignments; /* owns the strings below */
    struct list files;       /* that were read: each is an assignment whose value is the name */

    struct endpoint endpoints[ENDPOINTS_MAX];
    size_t endpoint_count;
    ph_certificate *certificates;
    size_t chain_count, key_count;
    struct cidr_list trusted_proxies;
    struct sites *sites; /* NULL for the welcome page */
    struct site *site;   /* the one being built */

    const char *first_root, *user, *access_log, *admin_token_file; /* NULL when not set */
    const char *state_dir;                                         /* likewise */
    enum access_format access_format;
    bool allow_scenarios;
    uint64_t workers, max_connections; /* 0 for auto */
    uint64_t pool_threads, max_pool_queue, max_streams;
    uint64_t cache_size, max_output, max_body;
    bool cache_size_auto; /* cache_size is then the most that it may be */
    uint64_t header_timeout_ms, idle_timeout_ms, send_timeout_ms;
    uint64_t stall_threshold_ms, unhealthy_ms, scenario_limit_ms;
    uint64_t stop_delay_ms, stop_timeout_ms;
};

/* Reads no file: `path` only labels errors and anchors relative paths. `flags`, a list of
 * assignments, wins over `text`. Returns 0, -EINVAL or -ENOMEM. */
int config_parse(struct span text, const char *path, const struct list *flags,
                 struct config **config, struct error *error);
/* The same for the file at `path` and those that it includes, or for the flags alone if it is
 * NULL. Returns 0 or -errno. */
int config_load(const char *path, const struct list *flags, struct config **config,
                struct error *error);
/* NULL is allowed. */
void config_free(struct config *config);

/* Whether the two give the setting different values. */
bool config_differs(const struct config *a, const struct config *b, const struct setting *setting);
