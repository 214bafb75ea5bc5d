/* The installed scenarios, built into the daemon by embed-examples. */
#pragma once

struct example {
    const char *name, *text;
};

/* Ends with a NULL name. */
extern const struct example scenario_examples[];
