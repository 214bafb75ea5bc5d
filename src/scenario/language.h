/* The verbs and the models, as tables: for the parser, the help and the visualiser's reference. */
#pragma once

#include "scenario/program.h"

enum argument_type { ARG_END, ARG_TEXT, ARG_MS, ARG_TIMES, ARG_EVENT, ARG_NEW_NAME, ARG_NAME };

struct argument {
    enum argument_type type;
    uint8_t kinds;
    bool optional, repeats;
};

#define VERB_BIT(verb) (UINT64_C(1) << (verb))
#define MODEL_BIT(model) (1U << (model))

struct syntax {
    const char *word, *usage;
    const char *javascript; /* what stands for it there, or NULL */
    const char *help;
    struct argument arguments[2];
    bool block;
    uint8_t makes;     /* the kind that `NAME =` receives */
    uint8_t lacked_by; /* a bit for each model that has no such thing */
    uint64_t inside;   /* the verbs whose own block may hold it; 0 for anywhere */
};

extern const struct syntax syntaxes[VERB_COUNT];
extern const char *const model_names[MODEL_COUNT], *const model_titles[MODEL_COUNT];

#define MODEL_CHOICES "node, node10 or browser"

bool model_parse(struct span name, enum model *model);

/* Rewords `error` if the line that did not parse is JavaScript, naming the verbs for what `source`
 * uses. */
void explain_if_javascript(struct span line, struct span source, struct scenario_error *error);
