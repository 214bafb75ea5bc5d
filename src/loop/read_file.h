/* The blocking half of a file read, for pool threads. */
#pragma once

#include "base/whole_file.h"

#include <fcntl.h>

/* Without O_NONBLOCK, opening a FIFO would hold the thread for ever. */
enum { READ_FILE_FLAGS = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC };

/* Passes the content of a regular file to `take`, and closes `fd`. Returns 0 or -errno. */
int read_and_close(int fd, chunk_fn *take, void *arg);
