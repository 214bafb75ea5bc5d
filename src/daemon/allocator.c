#include "daemon/allocator.h"

#ifdef HAVE_JEMALLOC

#include "base/log.h"
#include "files/cache/cache.h"

#include <jemalloc/jemalloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* jemalloc reads this as it starts: pages that have been free for 2 s go back. One thread sees to
 * that, because jemalloc retries without pause if it cannot start another. */
__attribute__((visibility("default"))) const char *malloc_conf =
    "dirty_decay_ms:2000,muzzy_decay_ms:0,max_background_threads:1";

static void purge(void)
{
    char name[32];
    snprintf(name, sizeof name, "arena.%d.purge", MALLCTL_ARENAS_ALL);
    mallctl(name, NULL, NULL, NULL, 0);
}

void allocator_start(void)
{
    cache_set_purge(purge);
    bool on = true;
    int err = mallctl("background_thread", NULL, NULL, &on, sizeof on);
    if (err)
        log_line(LOG_WARNING, "cannot start the thread that gives memory back: %s", strerror(err));
}

#else /* sanitizers bring their own allocator */

void allocator_start(void)
{
}

#endif
