#include "daemon/notify.h"

#include "base/log.h"
#include "base/outbox.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

static void deliver(int tag, struct span state, uint64_t dropped)
{
    (void)tag, (void)dropped;
    static _Atomic bool failing;
    int result = sd_notify(0, state.data);
    if (result < 0 && !failing)
        log_line(LOG_WARNING, "cannot notify the service manager: %s", strerror(-result));
    failing = result < 0;
}

static struct outbox outbox = OUTBOX_INIT(deliver);

bool notify_wanted(void)
{
    return getenv("NOTIFY_SOCKET") != NULL;
}

int notify_start(void)
{
    return notify_wanted() ? outbox_start(&outbox, "phased notify") : 0;
}

void notify(const char *format, ...)
{
    if (!outbox.running)
        return;
    char state[256];
    va_list args;
    va_start(args, format);
    vsnprintf(state, sizeof state, format, args);
    va_end(args);
    outbox_send(&outbox, 0, span_of(state));
}

void notify_stop(void)
{
    outbox_close(&outbox);
}
