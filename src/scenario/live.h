/* Scenarios on a live worker, through the admin listener. docs/scenarios.md has the requests and
 * their JSON. */
#pragma once

#include <phased/admin.h>

struct scenario_service;

enum { SCENARIO_TIME_LIMIT_MS = 10000 };

struct scenario_settings {
    bool allowed;           /* --allow-scenarios */
    const char *root;       /* readFile stays beneath it, or fails if it is NULL; copied */
    uint32_t time_limit_ms; /* 0 means SCENARIO_TIME_LIMIT_MS */
};

/* Adds the routes, before the admin listener starts. Returns 0 or -ENOMEM. */
int scenario_serve(ph_admin *admin, ph_loop *const *loops, size_t count,
                   const struct scenario_settings *settings, struct scenario_service **service);
/* Any thread, such as on reload; for runs from now on. Returns 0, or -ENOMEM with no change. */
int scenario_configure(struct scenario_service *service, const struct scenario_settings *settings);
/* Any thread. Call it before telling the workers to stop: it ends the runs in progress, which keep
 * their loops alive, and refuses new ones. */
void scenario_shutdown(struct scenario_service *service);
/* Once the workers and the admin listener have stopped. Both take NULL. */
void scenario_service_free(struct scenario_service *service);
