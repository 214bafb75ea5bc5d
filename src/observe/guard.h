/* Who may use the admin listener: not other hosts without the token, and not other sites' pages. */
#pragma once

#include "http/request.h"

enum { TOKEN_MAX = 512 };

/* All zeros is no token. */
struct token {
    size_t length;
    char bytes[TOKEN_MAX];
};

/* Whether only this host can connect to the address. */
bool guard_is_local(const struct address *address);

/* Returns 0, or the status to refuse the request with and why. `over_ip` is false on a unix
 * socket, and `is_public` true for the probes and the dashboard's files, which need no token. */
int guard_check(const struct http_head *head, bool over_ip, const struct token *token,
                bool is_public, const char **reason);
