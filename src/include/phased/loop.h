/* The event loop: Node.js's phases on a libevent base.
 *
 * Unless a comment says otherwise:
 * Thread:    a loop and all that is made from it belong to the thread that runs it. They may be
 *            set up on another thread before ph_loop_run.
 * Ownership: `name` labels a callback in metrics, stalls and traces. It is not copied and must
 *            outlive the loop: use a string literal. `arg` stays the caller's. No callback runs
 *            from inside the call that queues it.
 * Errors:    an int result is 0 or a negative errno. After an error nothing was queued.
 *
 * The library never exits the process, and installs no signal handler unless asked for stacks. */
#ifndef PHASED_LOOP_H
#define PHASED_LOOP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PH_API extern "C" __attribute__((visibility("default")))
#else
#define PH_API __attribute__((visibility("default")))
#endif

typedef struct ph_loop ph_loop;
typedef struct ph_timer ph_timer;
typedef struct ph_immediate ph_immediate;
typedef struct ph_hook ph_hook;
typedef struct ph_watch ph_watch;
typedef struct ph_signal ph_signal;
typedef struct ph_work ph_work;

typedef void ph_fn(void *arg);

typedef enum ph_phase {
    PH_PHASE_TIMERS,
    PH_PHASE_PENDING,
    PH_PHASE_IDLE,
    PH_PHASE_PREPARE,
    PH_PHASE_POLL,
    PH_PHASE_CHECK,
    PH_PHASE_CLOSE,
    PH_PHASE_NEXT_TICK,
    PH_PHASE_MICROTASK
} ph_phase;

/* Make a loop whose pool may grow to `pool_threads` threads; 0 means 4, as in Node.
 * Thread:    any.
 * Ownership: free it with ph_loop_free.
 * Errors:    -ENOMEM, -EMFILE. */
PH_API int ph_loop_new(unsigned pool_threads, ph_loop **loop);

/* Free a loop that is not running; NULL is allowed. Waits for pool jobs that have started.
 * Thread:    any, once no other can post to the loop.
 * Ownership: callbacks still queued never run, and the handles of this header become invalid.
 *            Close sockets and servers, and let the loop run to its end, first.
 * Errors:    none. */
PH_API void ph_loop_free(ph_loop *loop);

/* Drain the ticks and microtasks queued so far, then turn until nothing keeps the loop alive.
 * Thread:    the caller becomes the loop's thread.
 * Ownership: unchanged. The loop may be run again.
 * Errors:    -EBUSY from inside a callback; -EIO if the kernel's poller fails. */
PH_API int ph_loop_run(ph_loop *loop);

/* Make ph_loop_run return at the end of this iteration, with whatever is queued still queued.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API void ph_loop_stop(ph_loop *loop);

/* Keep the loop alive, say for posts from other threads, until a matching ph_loop_unref.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API void ph_loop_ref(ph_loop *loop);
PH_API void ph_loop_unref(ph_loop *loop);

/* The phase or tick queue of the running callback, and the number of iterations begun.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API ph_phase ph_loop_phase(const ph_loop *loop);
PH_API uint64_t ph_loop_iteration(const ph_loop *loop);

/* The loop's clock, in milliseconds of CLOCK_MONOTONIC. It stands still while a callback runs, so
 * asking costs nothing. Outside ph_loop_run it gives the present time.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API uint64_t ph_loop_now(const ph_loop *loop);

/* The phase's label in metrics, such as "next_tick".
 * Thread: any. Ownership: a static string. Errors: NULL for a value that is not a phase. */
PH_API const char *ph_phase_name(ph_phase phase);

/* Run fn(arg) in the loop's poll phase. Posts from one thread run in order.
 * Thread:    any, for as long as the loop is not freed.
 * Ownership: a post does not keep the loop alive: see ph_loop_ref.
 * Errors:    -ENOMEM. */
PH_API int ph_loop_post(ph_loop *loop, const char *name, ph_fn *fn, void *arg);

/* Run fn(arg) once: ph_next_tick as soon as the running callback returns, ph_queue_microtask when
 * no tick is left, and ph_queue_pending in the next pending phase.
 * Thread: the loop's. Ownership: arg must live until fn runs. Errors: -ENOMEM. */
PH_API int ph_next_tick(ph_loop *loop, const char *name, ph_fn *fn, void *arg);
PH_API int ph_queue_microtask(ph_loop *loop, const char *name, ph_fn *fn, void *arg);
PH_API int ph_queue_pending(ph_loop *loop, const char *name, ph_fn *fn, void *arg);

/* Run fn(arg) in the timers phase, after `ms` or every `ms`. As in Node, 0 means 1.
 * Thread:    the loop's.
 * Ownership: `timer` may be NULL. Otherwise it receives a reference, for ph_timer_release.
 * Errors:    -ENOMEM. */
PH_API int ph_set_timeout(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                          ph_timer **timer);
PH_API int ph_set_interval(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                           ph_timer **timer);

/* ph_timer_clear cancels for good. ph_timer_refresh restarts the delay, also of a timer that has
 * fired, but not of a cleared one. An unref'd timer still runs, but does not keep the loop alive.
 * Thread: the loop's, in the timer's own callback too. Ownership: unchanged. Errors: none. */
PH_API void ph_timer_clear(ph_timer *timer);
PH_API void ph_timer_refresh(ph_timer *timer);
PH_API void ph_timer_ref(ph_timer *timer);
PH_API void ph_timer_unref(ph_timer *timer);

/* Give up the reference; NULL is allowed. This does not cancel the timer.
 * Thread: the loop's. Ownership: the timer is freed once it cannot run again. Errors: none. */
PH_API void ph_timer_release(ph_timer *timer);

/* Run fn(arg) in the next check phase.
 * Thread:    the loop's.
 * Ownership: `immediate` may be NULL. Otherwise it receives a reference, for
 *            ph_immediate_release.
 * Errors:    -ENOMEM. */
PH_API int ph_set_immediate(ph_loop *loop, const char *name, ph_fn *fn, void *arg,
                            ph_immediate **immediate);

/* As for timers. All are harmless once the immediate has run.
 * Thread: the loop's. Ownership: only ph_immediate_release changes it. Errors: none. */
PH_API void ph_immediate_clear(ph_immediate *immediate);
PH_API void ph_immediate_ref(ph_immediate *immediate);
PH_API void ph_immediate_unref(ph_immediate *immediate);
PH_API void ph_immediate_release(ph_immediate *immediate);

/* Run fn(arg) in every idle or every prepare phase. An idle hook keeps poll from sleeping.
 * Thread:    the loop's.
 * Ownership: the hook lives, and keeps the loop alive, until ph_hook_close.
 * Errors:    -EINVAL for any other phase; -ENOMEM. */
PH_API int ph_hook_start(ph_loop *loop, ph_phase phase, const char *name, ph_fn *fn, void *arg,
                         ph_hook **hook);

/* Whether the hook keeps the loop alive.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API void ph_hook_ref(ph_hook *hook);
PH_API void ph_hook_unref(ph_hook *hook);

/* Stop the hook now, and run on_close(arg), if not NULL, in the next close phase.
 * Thread: the loop's. Ownership: the hook is freed in that phase. Errors: none. */
PH_API void ph_hook_close(ph_hook *hook, ph_fn *on_close);

/* Run work(arg) on the pool, then done(arg) in the poll phase. Jobs start in order.
 * Thread:    the loop's; work must not touch the loop, except to post to it.
 * Ownership: arg must live until done, which may be NULL. The job keeps the loop alive.
 * Errors:    -ENOMEM; -EAGAIN if the pool has no thread and cannot start one. */
PH_API int ph_queue_work(ph_loop *loop, const char *name, ph_fn *work, ph_fn *done, void *arg);

/* `error` is 0, or -ECANCELED if the work never ran. */
typedef void ph_done_fn(int error, void *arg);

/* As ph_queue_work, for work that may be cancelled.
 * Thread:    the loop's; work must not touch the loop, except to post to it.
 * Ownership: `handle` may be NULL. Otherwise it receives a handle that is valid until done
 *            returns. done runs once, also after a cancel, and may be NULL only if `handle` is.
 * Errors:    -ENOMEM; -EAGAIN if the pool has no thread and cannot start one. */
PH_API int ph_work_submit(ph_loop *loop, const char *name, ph_fn *work, ph_done_fn *done, void *arg,
                          ph_work **handle);

/* Take work that has not started off the pool's queue. Its callback then gets -ECANCELED, in the
 * next poll phase.
 * Thread:    the loop's.
 * Ownership: unchanged.
 * Errors:    -EBUSY if the work has started: it runs to its end. -EALREADY after a cancel. */
PH_API int ph_work_cancel(ph_work *work);

/* `addresses` are in the order in which to try them, and valid during the call. After an error
 * there are none. */
typedef void ph_resolve_fn(int error, const char *const *addresses, size_t count, void *arg);

/* Look up a host name with getaddrinfo(3) on the pool, then run fn in the poll phase. The addresses
 * are text for ph_tcp_connect, such as "192.0.2.7:80" or "[::1]:80"; if `port` is 0, they are bare,
 * such as "::1".
 * Thread:    the loop's.
 * Ownership: the host is copied. `handle` is as for ph_work_submit, and valid until fn returns.
 * Errors:    as for ph_work_submit. fn may receive -ENOENT if the name has no address, -EAGAIN if
 *            the name server did not answer, -ECANCELED, -ENOMEM, -EMFILE or -EIO. */
PH_API int ph_resolve(ph_loop *loop, const char *name, const char *host, uint16_t port,
                      ph_resolve_fn *fn, void *arg, ph_work **handle);

enum { PH_READABLE = 1, PH_WRITABLE = 2 };

/* `events` are those of the watched ones that are ready. An error or a hang-up makes a descriptor
 * ready for both: the read or write then tells which it was. */
typedef void ph_watch_fn(unsigned events, void *arg);

/* Run fn in every poll phase in which `fd` is ready for `events`: PH_READABLE, PH_WRITABLE, both,
 * or 0 for none yet. The descriptor should be non-blocking.
 * Thread:    the loop's.
 * Ownership: the descriptor stays yours; call ph_watch_stop before closing it. The watch keeps the
 *            loop alive while its events are not 0.
 * Errors:    -EINVAL for other events; -EBADF; -EPERM for a regular file; -ENOMEM; -ENOSPC. */
PH_API int ph_watch_start(ph_loop *loop, const char *name, int fd, unsigned events, ph_watch_fn *fn,
                          void *arg, ph_watch **watch);

/* Watch for these events in place of the earlier ones.
 * Thread:    the loop's, in the watch's own callback too.
 * Ownership: unchanged.
 * Errors:    as for ph_watch_start. After any but -EINVAL, the watch's events are 0. */
PH_API int ph_watch_set(ph_watch *watch, unsigned events);

/* Whether the watch keeps the loop alive.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API void ph_watch_ref(ph_watch *watch);
PH_API void ph_watch_unref(ph_watch *watch);

/* Stop watching; NULL is allowed. The callback does not run again.
 * Thread: the loop's, in the watch's own callback too. Ownership: it is freed. Errors: none. */
PH_API void ph_watch_stop(ph_watch *watch);

typedef struct ph_signal_info {
    int number;
    int32_t pid; /* of the sender */
    uint32_t uid;
    bool queued; /* sent by sigqueue(3), with `value` as its sival_int */
    int value;
} ph_signal_info;

typedef void ph_signal_fn(const ph_signal_info *info, void *arg);

/* Run fn in the poll phase whenever the process gets that signal. No handler is installed: the
 * signal is blocked, and read from a signalfd(2). Of several watches of one signal, one gets it.
 * Thread:    the loop's. The signal must be blocked in every thread, so call this before starting
 *            threads of your own, which inherit the block. The library's threads block all signals.
 * Ownership: it lives, and keeps the loop alive, until ph_signal_stop.
 * Errors:    -EINVAL for SIGKILL, SIGSTOP or a number that is no signal; -EMFILE; -ENOMEM. */
PH_API int ph_signal_start(ph_loop *loop, const char *name, int number, ph_signal_fn *fn, void *arg,
                           ph_signal **handle);

/* As for watches. The signal stays blocked after ph_signal_stop, so one that comes while the
 * program shuts down does not kill it.
 * Thread: the loop's. Ownership: ph_signal_stop frees it. Errors: none. */
PH_API void ph_signal_ref(ph_signal *handle);
PH_API void ph_signal_unref(ph_signal *handle);
PH_API void ph_signal_stop(ph_signal *handle);

#endif
