/* What phasectl's commands share: exit codes, usage errors and a client of the admin listener. */
#pragma once

#include "base/buffer.h"
#include "base/log.h"

#include <jansson.h>

/* Besides EXIT_SUCCESS and EXIT_FAILURE. */
enum { EXIT_USAGE = 2 };

/* A command gets its own name in argv[0], answers --help itself, and returns the exit code. */
typedef int command_fn(int argc, char **argv);

/* These write "phasectl: message" to stderr. The first returns EXIT_FAILURE; the second also
 * points to the command's --help (phasectl's own, if NULL), and returns EXIT_USAGE. */
int ctl_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int ctl_usage_error(const char *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* The usage error for getopt_long's '?' or ':'. Start the short options with ':'. */
int ctl_bad_option(int result, char **argv);

/* Appends `text` with what a terminal would obey, or the locale cannot print, as \xNN. */
void append_printable(struct buffer *out, struct span text);

/* For a command's --help: how the admin listener is found. */
#define ADMIN_HELP                                                                                 \
    "ADMIN is ADDR:PORT, http://ADDR:PORT or unix:PATH. The default is $PHASED_ADMIN, or else\n"   \
    "127.0.0.1:8081. A bearer token is taken from $PHASED_ADMIN_TOKEN.\n"

struct admin_call {
    const char *admin;   /* as the user wrote it, or NULL for the default */
    const char *method;  /* NULL means GET */
    const char *target;  /* path and query, already percent-encoded */
    struct span body;    /* absent for none */
    unsigned timeout_ms; /* for the whole exchange; 0 means 5 s */
};

struct admin_reply {
    int status;
    struct buffer body;
};

/* `admin`, or the default if it is NULL. */
const char *admin_or_default(const char *admin);

/* One blocking exchange. Returns 0 for any complete response, whatever its status, and then the
 * caller frees reply->body. Otherwise -errno; -EINVAL means a bad address or token. */
int admin_send(const struct admin_call *call, struct admin_reply *reply, struct error *error);

/* Words a refusal with the daemon's own explanation. Returns -EPROTO. */
int admin_refusal(const struct admin_call *call, const struct admin_reply *reply,
                  struct error *error);

/* admin_send, where anything but a 200 with a JSON object is an error. The caller owns *json. */
int admin_fetch_json(const struct admin_call *call, json_t **json, struct error *error);

/* Reports the failure of one of the above, and returns the exit code for it. */
int admin_fail(int code, const struct error *error);
