/* A config with the files that it names loaded. A reload replaces one as a whole. */
#pragma once

#include "daemon/config/config.h"
#include "http/log/access_log.h"

struct generation {
    struct config *config;
    ph_tls *tls;
    struct access_log *log;
    struct buffer admin_token;
};

/* These read the disk, and return 0 or -errno. After any of them, call generation_clear. */

/* The part that root may do at start: the config, keys and token. Sessions of `previous`, which may
 * be NULL, still resume. */
int generation_load(struct generation *generation, const char *path, const struct list *flags,
                    ph_tls *previous, struct error *error);
/* The parts for the user that serves. */
int generation_check_roots(const struct generation *generation, struct error *error);
int generation_open_log(struct generation *generation, bool trial, struct error *error);

/* Logs each file that a reload would fail to read. */
void generation_warn_unreadable(const struct generation *generation);
/* Gives the last lines a moment to reach the disk. */
void generation_clear(struct generation *generation);
