/* What a job reads: a copy of a small file, or an open large one. It depends on no worker, so a
 * reload or a stop need not wait for it. An int result is 0 or -errno. */
#pragma once

#include "files/disk/reader.h"

/* A worker's description of a file, borrowed for one call. */
struct origin {
    const char *bytes; /* NULL if it has to be read from `fd` */
    int fd;
    enum medium medium;
    struct version version; /* its stamp has the size */
};

/* All zeros is closed. */
struct input {
    struct range whole;
    uint64_t offset;
    char *bytes; /* the copy, or a buffer for one piece */
    bool is_file;
    struct reader reader;
};

enum { INPUT_PIECE = 32 * 1024 };

/* Waits for no disk. The input must not move afterwards. Close it in any case. */
int input_open(struct input *input, const struct origin *origin);
/* May wait for a disk. */
void input_close(struct input *input);

/* Gives the next `length` bytes, at most INPUT_PIECE, valid until the next call. -ERANGE past the
 * end; -ECANCELED if the file turns out to have changed. */
int input_read(struct input *input, size_t length, struct span *piece);
/* Starts again from the first byte. */
void input_rewind(struct input *input);
