/* The tour of installed scenarios, and the reference that goes with it. */
#pragma once

#include "base/buffer.h"

/* The first line of the text is a comment with its title. A comment "Model: NAME" may follow. */
struct example {
    const char *name, *text;
};

/* Built into the daemon by embed-examples, in the tour's order. Ends with a NULL name. */
extern const struct example scenario_examples[];

/* Appends the JSON members "models", "verbs" and "examples", each after a comma. */
void examples_write(struct buffer *out);
