/* Checks the password of a request to a site with an auth-file (RFC 7617).
 *
 * A hash is slow on purpose, and anyone can send passwords. So a worker checks one at a time, on
 * the pool, and rests after a wrong one: guesses get a quarter of one CPU at most. Addresses that
 * have guessed wrong wait behind the others. Credentials that were tried before need no check. */
#pragma once

#include "files/cache/readings.h"
#include "http/request.h"

#include <errno.h>

struct gate {
    struct readings *readings;
    struct list queue;
    bool busy; /* a check runs, or a timer waits for the rest to end */
    uint64_t rests_until;
};

/* What a request gets that would have to wait too long for its check. */
enum { GATE_OVERRUN = -EUSERS };

void gate_init(struct gate *gate, struct readings *readings);
/* Returns 1 if the request may pass, or -errno. Otherwise it returns 0: then either `pending` is a
 * promise to wait on before asking again, or it is NULL and the credentials are missing or wrong.
 * The promise may be rejected with the same errors. */
int gate_admit(struct gate *gate, const struct site *site, const ph_request *request,
               ph_promise **pending);
