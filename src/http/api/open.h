/* The one option that the daemon sets by another way than ph_http_configure. */
#pragma once

#include "net/cidr.h"

#include <phased/http.h>

/* As the option trusted_proxies, but with a parsed list, so that a reload cannot fail halfway. The
 * list is borrowed until the next ph_http_configure. */
void http_server_trust(ph_http_server *server, struct cidr_list proxies);
