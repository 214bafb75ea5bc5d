/* The one table behind config keys, flags, defaults, --help and the man page. */
#pragma once

#include "base/list.h"
#include "base/log.h"
#include "base/span.h"

struct config;
struct setting;

/* Stores `value`, which outlives the config. The caller adds the place and name to an error. */
typedef int setting_parse_fn(const struct setting *setting, const char *value,
                             struct config *config, struct error *error);

enum setting_flags {
    SETTING_REPEATS = 1 << 0,
    SETTING_RESTART = 1 << 1,       /* a reload cannot change it */
    SETTING_IN_SITE = 1 << 2,       /* allowed under a [site] heading */
    SETTING_PER_SITE = 1 << 3,      /* applied to config->site, once for each site that it covers */
    SETTING_PATH = 1 << 4,          /* relative to the config file */
    SETTING_ADDRESS = 1 << 5,       /* so is the path after "unix:" */
    SETTING_VERBATIM = 1 << 6,      /* "#" and ";" are part of the value */
    SETTING_SWITCH = 1 << 7,        /* as a flag it needs no value */
    SETTING_WORD_AND_PATH = 1 << 8, /* what follows its first word is relative to the file */
    SETTING_INCLUDES = 1 << 9,      /* it names more files, and is not kept as an assignment */
    SETTING_FIRST_WINS = 1 << 10,   /* a site's own values come before those that it inherits */
};

struct setting {
    const char *name, *placeholder;
    const char *fallback; /* the default, or NULL */
    unsigned flags;
    setting_parse_fn *parse;
    size_t offset;
    uint64_t least, most;
    const char *help;
};

extern const struct setting settings[];
extern const size_t setting_count;

/* In any letter case. Without a match, returns NULL and suggests the nearest name. */
const struct setting *setting_find(struct span name, const char *prefix, struct error *error);

/* Where something was written. All zeros for a flag. */
struct place {
    const char *file;
    unsigned line;
};

/* A value from a file or a flag. A list of them is in the order written. */
struct assignment {
    struct list node;
    const struct setting *setting; /* NULL for a [site] heading, whose value is the host names */
    struct place place;
    char value[];
};

static inline struct assignment *assignment_of(const struct list *node)
{
    return container_of(node, struct assignment, node);
}

/* Adds it before `list`, which is a head or a member. Returns 0 or -ENOMEM. */
int assignment_add(struct list *list, const struct setting *setting, struct place place,
                   struct span value, struct error *error);
/* Whether a site's own value takes the place of one that it would inherit. */
bool assignment_replaces(const struct assignment *own, const struct assignment *inherited);
void assignments_free(struct list *list);
