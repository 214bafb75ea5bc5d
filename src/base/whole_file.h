/* Reading a file to its end. These wait for the disk. An int result is 0 or -errno. */
#pragma once

#include "base/buffer.h"

/* Returns 0 to go on, or a negative errno. */
typedef int chunk_fn(struct span chunk, void *arg);

/* Passes all that is left of `fd` to `take`. It does not go by st_size, which is 0 in /proc. */
int read_chunks(int fd, chunk_fn *take, void *arg);
/* Appends to `content`, which then has data and a NUL even if the file is empty. -EFBIG if that
 * would pass `max_length`. Free the buffer in any case. */
int read_whole(int fd, size_t max_length, struct buffer *content);
/* The same by name. It may be a pipe, such as a shell's <(command). */
int read_whole_file(const char *path, size_t max_length, struct buffer *content);
