/* The file, pipe or socket that an access log goes to. These calls may wait for it. */
#pragma once

#include "base/span.h"

#include <stdatomic.h>

struct log_file {
    int fd;
    bool torn;           /* the output ends in part of a line */
    atomic_bool retired; /* no longer in the config: do not wait for its reader for ever */
    bool given_up;
};

/* Opens `path` for appending; "-" is standard output. Returns a descriptor or -errno. */
int log_file_open(const char *path);
/* Returns 0, or the -errno that log_file_open would, without making the file. */
int log_file_check(const char *path);
/* Returns 0, or -errno and the number of lines that are not in the output whole. */
int log_file_write(struct log_file *file, struct span lines, uint64_t *lost);
