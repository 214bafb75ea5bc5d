/* Who the daemon runs as. */
#pragma once

#include "base/log.h"

/* Becomes `name`, a user's name or number, for good. NULL means nobody for root, and no change for
 * anyone else. Call before any thread starts. Returns 0 or -errno. */
int user_become(const char *name, struct error *error);
/* If `code` is a denial, adds to the error who was denied. Returns `code`. */
int user_explain(int code, struct error *error);
