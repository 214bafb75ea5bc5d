/* The patterns of header rules and dotfiles. "*" matches any run of characters, "{a,b}" either
 * text, and a comma separates whole patterns. One that ends with "/" covers all that is in that
 * folder, though "/" alone is the home page. Percent escapes are decoded, as in a request. */
#pragma once

#include "files/site/site.h"

/* One of the things that a pattern stands for, in which only "*" is special. */
struct glob {
    const struct glob *next;
    struct span text;
};

/* Takes the pattern that starts `rest`, and the blanks after it. */
struct span pattern_take(struct span *rest);
/* Puts the pattern's globs in front of `*globs`. Each starts with one of the characters in
 * `starts`. Returns 0, -ENOMEM, or -EINVAL for a pattern that cannot match what it seems to. */
int pattern_compile(struct sites *sites, struct span pattern, const char *starts,
                    const struct glob **globs, struct error *error);

bool glob_matches(struct span glob, struct span text);
