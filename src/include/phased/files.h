/* The daemon's file server as a handler, so that one program serves its API and its static files.
 * The conventions of loop.h apply. */
#ifndef PHASED_FILES_H
#define PHASED_FILES_H

#include <phased/http.h>

typedef struct ph_files ph_files;

/* Make a file server for the folder `root`, with the daemon's cache, ranges, validators and
 * compression. `settings` is NULL, or a NULL-terminated list of lines as in phased.conf(5), such as
 * "fallback = /index.html": any setting of a site, and cache-size. `root` may be NULL if they serve
 * everything by "alias" or "redirect". Each loop needs a server of its own.
 * Thread:    the loop's. It reads the disk, to check the folders.
 * Ownership: the strings are copied. End it with ph_files_free.
 * Errors:    -EINVAL for a bad setting; -ENOMEM; those of open(2) for a folder, such as -ENOENT. A
 *            line on standard error names the cause. */
PH_API int ph_files_new(ph_loop *loop, const char *root, const char *const *settings,
                        ph_files **files);

/* Answer a request from the files, now or later. `files` is a ph_files, so this can be a server's
 * handler, or be called by one. Headers from ph_response_header are sent too.
 * Thread:    the loop's.
 * Ownership: the request is gone afterwards.
 * Errors:    none: the client gets the status, and a failing disk is logged to standard error. */
PH_API void ph_serve_files(ph_request *request, void *files);

/* NULL is allowed.
 * Thread:    the loop's.
 * Ownership: call it once the HTTP servers that use it have closed, in the on_close of
 *            ph_http_close or later, and before ph_loop_free.
 * Errors:    none. */
PH_API void ph_files_free(ph_files *files);

#endif
