/* The listening sockets: passed by systemd, kept by it from the last run, or bound here. */
#pragma once

#include "daemon/config/config.h"

enum socket_origin { SOCKET_BOUND, SOCKET_ACTIVATED, SOCKET_STORED };
enum { STORE_NAME_SIZE = 32 };

struct bound_socket {
    struct endpoint endpoint; /* with the real port */
    int fd;                   /* -1 if it has not been opened */
    bool given;               /* to a ph_listener, which closes it */
    enum socket_origin origin;
    char store_name[STORE_NAME_SIZE];
};

struct sockets {
    struct bound_socket all[ENDPOINTS_MAX];
    size_t count;
    bool overridden[ENDPOINT_ADMIN + 1]; /* the operator's addresses gave way to passed sockets */
};

/* Call before any thread starts. A `trial` lists and checks the addresses, and opens none. Returns
 * 0 or -errno; either way, call sockets_close. */
int sockets_open(struct sockets *sockets, const struct config *config, bool trial,
                 struct error *error);
bool sockets_have(const struct sockets *sockets, enum endpoint_kind kind);
/* The first port that serves HTTPS, or 0. */
uint16_t sockets_https_port(const struct sockets *sockets);
/* Hands over those that serve the sites. Returns 0 or -errno. */
int sockets_give(struct sockets *sockets, ph_listener *listener);
/* Has systemd keep the ones bound here, so that they outlive a restart or a crash. */
void sockets_store(struct sockets *sockets);
/* Has systemd let go of them, so that closing them refuses new clients. */
void sockets_unstore(struct sockets *sockets);
/* Logs a line for each. */
void sockets_announce(const struct sockets *sockets);
void sockets_close(struct sockets *sockets);
