/* Socket addresses as users write them: 127.0.0.1:8080, [::1]:8080 or unix:PATH. */
#pragma once

#include "base/log.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t length;
};

enum { ADDRESS_TEXT_MAX = 128 };

/* Takes numeric hosts and "localhost", never a name that needs a lookup. Returns 0 or -EINVAL. */
int address_parse(const char *text, struct address *address, struct error *error);
void address_format(const struct address *address, char text[ADDRESS_TEXT_MAX]);
/* The address that `fd` is bound to. Returns 0 or -errno. */
int address_of_socket(int fd, struct address *address);
uint16_t address_port(const struct address *address);

/* A client's IP address, small enough to keep with every connection. */
struct peer {
    uint8_t bytes[16];
    uint8_t family; /* AF_INET, AF_INET6, or 0 when there is no address */
};

struct peer peer_of(const struct address *address);
/* Writes "-" when there is no address. */
void peer_format(const struct peer *peer, char text[INET6_ADDRSTRLEN]);
