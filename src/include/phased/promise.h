/* Promises that take the same microtask hops as JavaScript's. The conventions of loop.h apply.
 *
 * A value is a plain pointer that the library never looks at or frees; a rejection carries a
 * negative errno. Promises that are combined must belong to one loop, and ph_loop_free frees them
 * all. If a pending promise loses its last reference, the callbacks that wait for it never run. */
#ifndef PHASED_PROMISE_H
#define PHASED_PROMISE_H

#include <phased/loop.h>

typedef struct ph_promise ph_promise;

/* `next` is the promise that ph_promise_then made, borrowed for this call. Where JavaScript would
 * return or throw, resolve it, make it follow another, or reject it. Left alone, it is fulfilled
 * with NULL when the callback returns. */
typedef void ph_fulfilled_fn(ph_promise *next, void *value, void *arg);
typedef void ph_rejected_fn(ph_promise *next, int error, void *arg);
typedef void ph_finally_fn(ph_promise *next, void *arg);

/* Make a pending promise.
 * Thread:    the loop's.
 * Ownership: `promise` receives a reference, for ph_promise_release.
 * Errors:    -ENOMEM. */
PH_API int ph_promise_new(ph_loop *loop, const char *name, ph_promise **promise);

/* Take one more reference, and give one up (NULL is allowed). Releasing cancels no callback.
 * Thread: the loop's. Ownership: the promise is freed once nothing needs it. Errors: none. */
PH_API ph_promise *ph_promise_hold(ph_promise *promise);
PH_API void ph_promise_release(ph_promise *promise);

/* Fulfil the promise, reject it, or make it settle as `leader` does. Only the first such call
 * counts. A promise made by one of the functions below takes them only in its own callback.
 * Thread:    the loop's.
 * Ownership: `value` must live until the callbacks that receive it have run.
 * Errors:    none. A promise that follows itself is rejected with -EDEADLK. */
PH_API void ph_promise_resolve(ph_promise *promise, void *value);
PH_API void ph_promise_reject(ph_promise *promise, int error);
PH_API void ph_promise_follow(ph_promise *promise, ph_promise *leader);

/* The value of a fulfilled promise, such as an input of ph_promise_all.
 * Thread: the loop's. Ownership: unchanged. Errors: NULL if it is pending or rejected. */
PH_API void *ph_promise_value(const ph_promise *promise);

/* Run one of the callbacks as a microtask once the promise has settled. Where that callback is
 * NULL, the outcome passes on to `next`.
 * Thread:    the loop's.
 * Ownership: `next` may be NULL. Otherwise it receives a reference, for ph_promise_release.
 * Errors:    -ENOMEM. */
PH_API int ph_promise_then(ph_promise *promise, const char *name, ph_fulfilled_fn *on_fulfilled,
                           ph_rejected_fn *on_rejected, void *arg, ph_promise **next);

/* Run fn however the promise settles, then pass its outcome on. fn may delay that by following
 * another promise, or replace the outcome by rejecting.
 * Thread: the loop's. Ownership: as for ph_promise_then. Errors: -ENOMEM. */
PH_API int ph_promise_finally(ph_promise *promise, const char *name, ph_finally_fn *fn, void *arg,
                              ph_promise **next);

/* ph_promise_all is fulfilled, with NULL, when all inputs are, and rejected as soon as one is.
 * ph_promise_race settles as the first of them does.
 * Thread:    the loop's.
 * Ownership: `result` receives a reference, for ph_promise_release. The inputs stay the caller's.
 * Errors:    -EINVAL if count is 0; -ENOMEM. */
PH_API int ph_promise_all(ph_promise *const *inputs, size_t count, const char *name,
                          ph_promise **result);
PH_API int ph_promise_race(ph_promise *const *inputs, size_t count, const char *name,
                           ph_promise **result);

/* Call fn for each promise that is rejected and still has no handler when the ticks and microtasks
 * have drained. By default, or with a NULL fn, a line that names it goes to stderr.
 * Thread: the loop's. Ownership: arg must live until it is replaced. Errors: -ENOMEM. */
typedef void ph_unhandled_fn(const char *name, int error, void *arg);
PH_API int ph_on_unhandled_rejection(ph_loop *loop, ph_unhandled_fn *fn, void *arg);

#endif
