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
 * The library installs no signal handler and never exits the process. */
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
 * Ownership: callbacks still queued never run, and timers, immediates and hooks become invalid.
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

#endif
