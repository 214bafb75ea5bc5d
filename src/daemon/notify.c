#include "daemon/notify.h"

#include "base/log.h"
#include "base/outbox.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

enum { QUEUED_BYTES_MAX = 256 << 10, STOP_PATIENCE_MS = 500 };

static void send_state(const char *state)
{
    static _Atomic bool failing;
    int result = sd_notify(0, state);
    if (result < 0 && !failing)
        log_line(LOG_WARNING, "cannot notify the service manager: %s", strerror(-result));
    failing = result < 0;
}

static void deliver(struct outbox *from, const struct letter *letter)
{
    (void)from;
    send_state(letter->text);
}

static struct outbox outbox = {.deliver = deliver, .max_bytes = QUEUED_BYTES_MAX};
static bool started;

bool notify_wanted(void)
{
    return getenv("NOTIFY_SOCKET") != NULL;
}

int notify_start(void)
{
    int err = notify_wanted() ? outbox_start(&outbox, "phased notify") : 0;
    started = notify_wanted() && !err;
    return err;
}

void notify(const char *format, ...)
{
    if (!started)
        return;
    char state[256];
    va_list args;
    va_start(args, format);
    vsnprintf(state, sizeof state, format, args);
    va_end(args);
    if (outbox_send(&outbox, 0, span_of(state), 1) == -ENOMEM)
        send_state(state);
}

void notify_stop(void)
{
    if (started)
        outbox_flush(&outbox, STOP_PATIENCE_MS);
}
