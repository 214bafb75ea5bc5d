/* What a scenario needs of a TCP server, beyond the public API, to behave as Node's does. */
#pragma once

#include <phased/tcp.h>

/* libuv accepts one connection per turn, which starves a busy server, so it is not the default. */
void tcp_server_accept_singly(ph_tcp_server *server);
/* Accepted sockets that are not yet destroyed. */
size_t tcp_server_sockets(const ph_tcp_server *server);
