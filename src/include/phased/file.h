/* Reading files without blocking the loop. The conventions of loop.h apply. */
#ifndef PHASED_FILE_H
#define PHASED_FILE_H

#include <phased/loop.h>

/* On success `data` is yours to free(), and is followed by a NUL that `length` does not count.
 * After an error it is NULL. */
typedef void ph_read_fn(int error, char *data, size_t length, void *arg);

/* Read a whole regular file on the pool, then run fn in the poll phase.
 * Thread:    the loop's.
 * Ownership: the path is copied; arg must live until fn runs. The read keeps the loop alive.
 * Errors:    -ENOMEM; -EAGAIN if the pool has no thread and cannot start one. fn may receive
 *            -EFBIG past `max_length`, -EISDIR, -EINVAL for a FIFO or device, -ENOMEM, and those
 *            of open(2) and read(2). */
PH_API int ph_read_file(ph_loop *loop, const char *name, const char *path, size_t max_length,
                        ph_read_fn *fn, void *arg);

#endif
