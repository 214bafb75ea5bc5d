/* How `phasectl reload --pid` gets an answer without the admin listener.
 *
 * It listens on an abstract socket named after a random number, and queues RELOAD_SIGNAL with that
 * number. So whoever may signal the daemon may ask, and nobody else. The daemon connects and sends
 * one packet: a byte for the outcome, then the text. */
#pragma once

#include "net/address.h"

#include <signal.h>
#include <stddef.h>
#include <stdio.h>

#define RELOAD_SIGNAL SIGRTMIN

enum { RELOAD_DONE = '+', RELOAD_FAILED = '-' };

static inline struct address reload_reply_address(int number)
{
    struct address address = {.local.sun_family = AF_UNIX};
    int length = snprintf(address.local.sun_path + 1, sizeof address.local.sun_path - 1,
                          "phased-reload-%08x", (unsigned)number);
    address.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return address;
}
