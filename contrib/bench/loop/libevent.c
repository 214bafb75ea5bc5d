/* The floor under an iteration in loop.py: bare passes of a base made as the loop makes its own. */
#include "bench.h"

#include <event2/event.h>
#include <sys/eventfd.h>

static struct event_base *base;

static void never_ready(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    require(false);
}

static void iterations(void)
{
    for (; done < total; done++)
        require(event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK) == 0);
}

int main(int argc, char **argv)
{
    static const struct kind kinds[] = {{"iteration", iterations}, {NULL, NULL}};
    struct event_config *config = event_config_new();
    require(config);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    require((base = event_base_new_with_config(config)));
    /* A base with no event would not ask the kernel. */
    struct event *wake =
        event_new(base, eventfd(0, 0), EV_READ | EV_ET | EV_PERSIST, never_ready, NULL);
    require(wake && event_add(wake, NULL) == 0);
    measure(kinds, argc, argv);
    return 0;
}
