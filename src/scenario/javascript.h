/* A scenario as the JavaScript that a person would have written. */
#pragma once

#include "scenario/program.h"

/* Gets each line without its end, and the scenario's line that it stands for, or 0. */
typedef void javascript_fn(struct span text, uint32_t line, void *arg);

/* A relative readFile path is put after `directory`, unless that is NULL. Returns 0 or -ENOMEM. */
int javascript_write(const struct program *program, const char *directory, javascript_fn *take,
                     void *arg);
