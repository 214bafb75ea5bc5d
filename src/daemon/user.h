/* Who the daemon runs as. */
#pragma once

#include "base/log.h"

/* Becomes `name`, a user's name or number, for good. NULL means nobody for root, and no change for
 * anyone else. Root first makes `own_folder` for that user, unless it is NULL or exists. Call
 * before any thread starts. Returns 0 or -errno. */
int user_become(const char *name, const char *own_folder, struct error *error);
/* If `code` is a denial, adds to the error who was denied. Returns `code`. */
int user_explain(int code, struct error *error);
