/* The admin endpoints (dashboard, /why, /metrics, /stats, /stalls, /trace, /healthz) for your own
 * loops. The conventions of loop.h apply. */
#ifndef PHASED_ADMIN_H
#define PHASED_ADMIN_H

#include <phased/loop.h>

typedef struct ph_admin ph_admin;

/* Serve the endpoints on "127.0.0.1:8081", "[::1]:8081" or "unix:PATH", from a new thread with all
 * signals blocked, and log stalls to stderr. loops[i] is worker i. If `token` is not NULL, requests
 * for figures must carry "Authorization: Bearer TOKEN"; /healthz and /readyz stay open. An address
 * that other hosts can reach needs a token.
 * Thread:    any, before or while the loops run.
 * Ownership: the arguments are copied. Call ph_admin_stop before freeing any of the loops.
 * Errors:    -EINVAL for a bad address, an empty token or no loop; -EPERM if a token is needed;
 *            -ENOMEM, -EMFILE, -EAGAIN; those of bind(2), such as -EADDRINUSE. */
PH_API int ph_admin_start(ph_loop *const *loops, size_t count, const char *address,
                          const char *token, ph_admin **admin);

/* The port that the endpoints are on.
 * Thread: any. Ownership: unchanged. Errors: 0 for a unix socket. */
PH_API uint16_t ph_admin_port(const ph_admin *admin);

/* A loop that is kept from its events for `stall_ms` (at first 50) has stalled. /healthz fails
 * while one has been stuck for `unhealthy_ms` (at first 1000).
 * Thread: any. Ownership: unchanged. Errors: none; 0 means 1. */
PH_API void ph_admin_set_limits(ph_admin *admin, uint32_t stall_ms, uint32_t unhealthy_ms);

/* Whether /readyz passes; at first it does.
 * Thread: any. Ownership: unchanged. Errors: none. */
PH_API void ph_admin_set_ready(ph_admin *admin, bool ready);

/* Keep the history that /why, /history and /stalls answer from in the file history.db in `folder`,
 * so that it outlives the program. Without this call it stays in memory. The folder is made if its
 * parent exists. The file is opened and written on another thread: if that fails, the log says
 * why, and the history stays in memory meanwhile.
 * Thread:    any; soon after ph_admin_start, so that stalls' ids follow those in the file.
 * Ownership: the name is copied.
 * Errors:    -EINVAL for NULL or an empty name; -EALREADY; -ENOMEM. */
PH_API int ph_admin_keep_history(ph_admin *admin, const char *folder);

/* Put an event, such as "reload" or "deploy", in the history, and write it to the file at once.
 * `detail` may be NULL. Starts, stops and crashes are recorded without this.
 * Thread: any. Ownership: the strings are copied, up to 198 bytes. Errors: -EINVAL, -ENOMEM. */
PH_API int ph_admin_note_event(ph_admin *admin, const char *event, const char *detail);

/* Take the stack of each loop that stalls. This installs a handler for SIGURG, which reaches a
 * thread only while it computes, so that it cuts no sleep short.
 * Thread:    any, but not two at once.
 * Ownership: unchanged.
 * Errors:    -EBUSY if SIGURG has a handler already; -EALREADY; -ENOMEM, -EMFILE, -EAGAIN. */
PH_API int ph_admin_capture_stacks(ph_admin *admin);

/* Close the listener and its connections, and wait for the thread; NULL is allowed. It waits
 * at most 3 s for a history file that hangs.
 * Thread: any but the admin's own. Ownership: admin is freed. Errors: none. */
PH_API void ph_admin_stop(ph_admin *admin);

#endif
