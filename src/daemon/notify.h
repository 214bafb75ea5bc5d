/* What the service manager is told. Without one, these do nothing. */
#pragma once

#include <stdbool.h>

bool notify_wanted(void);
/* Returns 0 or -errno. */
int notify_start(void);
/* Any thread; never waits. The lines are sd_notify's. */
void notify(const char *format, ...) __attribute__((format(printf, 1, 2)));
void notify_stop(void);
