/* A browser, as Chromium does it: one task, then all microtasks, and at times a rendering step.
 *
 * A posted message or a timer with no delay becomes a task at once. A timer with a delay becomes
 * one when the loop next looks for a task and finds it due, so it comes behind all that the last
 * task queued. The oldest task runs, but for one rule against starvation: see pick_source. Each
 * task is one immediate of the real loop, which drains after it. */
#include "scenario/model.h"
#include "scenario/races.h"

/* A timer set from a timer is one level deeper. Past this level it waits at least CLAMP_MS. */
enum { NESTING_MAX = 6, CLAMP_MS = 4 };
enum { DELAYED_IN_A_ROW_MAX = 3 };

/* Chromium has a queue for each. */
enum source { MESSAGES, PROMPT_TIMERS, DELAYED_TIMERS, NESTED_TIMERS, SOURCE_COUNT };

#define FRAME_PERIOD (NS_PER_S / 60)

enum frame_state { FRAME_UNWANTED, FRAME_WANTED, FRAME_DUE, FRAME_RENDERING };

struct browser {
    struct alarms alarms;
    struct list tasks[SOURCE_COUNT]; /* each holds its timer, and keeps it even if it is cleared */
    uint64_t last_task;
    unsigned delayed_in_a_row;
    struct list frame_requests, frame_callbacks;
    ph_immediate *next_turn;
    struct alarm frame;
    enum frame_state frame_state;
    uint32_t nesting; /* of the timer whose task, with its microtasks, is running; or 0 */
    uint64_t turns;
};

static struct browser *state_of(const struct timer *timer)
{
    return timer->handle.run->model_state;
}

static void take_turn(void *arg);

static void ask_for_turn(struct run *run)
{
    struct browser *browser = run->model_state;
    if (!browser->next_turn && !run->stopped)
        run_check(
            run, ph_set_immediate(run->loop, "scenario task", take_turn, run, &browser->next_turn));
}

static void post_task(struct timer *timer, enum source source)
{
    struct browser *browser = state_of(timer);
    ref_hold(&timer->handle.ref);
    timer->task_number = ++browser->last_task;
    list_append(&browser->tasks[source], &timer->node);
    ask_for_turn(timer->handle.run);
}

static void timer_falls_due(struct alarm *alarm, struct run *run)
{
    struct timer *timer = container_of(alarm, struct timer, alarm);
    record_phase(run, "task");
    entry_move(run, &timer->handle.entry, IN_TASKS);
    post_task(timer, timer->nesting > NESTING_MAX ? NESTED_TIMERS : DELAYED_TIMERS);
}

static uint32_t clamped_delay(const struct timer *timer, uint32_t nesting)
{
    uint32_t ms = timer->handle.statement->ms;
    return nesting > NESTING_MAX && ms < CLAMP_MS ? CLAMP_MS : ms;
}

static void arm(struct timer *timer, uint64_t now, uint64_t wait)
{
    if (wait == 0) {
        timer_queue(timer, IN_TASKS, 0, 0);
        post_task(timer, timer->nesting ? PROMPT_TIMERS : MESSAGES);
        return;
    }
    timer->alarm.fire = timer_falls_due;
    alarm_set(&state_of(timer)->alarms, &timer->alarm, now + wait);
    timer_queue(timer, IN_TIMERS, (uint32_t)((wait + NS_PER_MS - 1) / NS_PER_MS), now + wait);
}

/* Before its callback. An interval keeps to its first schedule, and skips what it has missed
 * or all but missed. */
static void rearm(struct timer *timer)
{
    uint64_t period = clamped_delay(timer, timer->nesting) * NS_PER_MS;
    if (timer->nesting <= NESTING_MAX)
        timer->nesting++;
    uint64_t now = clock_now();
    uint64_t wait = period ? period - (now - timer->alarm.deadline.due) % period : 0;
    if (wait < period / 20)
        wait += period;
    arm(timer, now, wait + clamped_delay(timer, timer->nesting) * NS_PER_MS - period);
}

static struct timer *first_in(const struct list *queue)
{
    return list_empty(queue) ? NULL : container_of(queue->next, struct timer, node);
}

static struct list *older(struct list *a, struct list *b)
{
    if (list_empty(a) || list_empty(b))
        return list_empty(a) ? b : a;
    return first_in(a)->task_number < first_in(b)->task_number ? a : b;
}

/* Once three delayed timers have run while a task with no delay was waiting, that task goes next.
 */
static struct list *pick_source(struct run *run, struct browser *browser)
{
    struct list *prompt = older(&browser->tasks[MESSAGES], &browser->tasks[PROMPT_TIMERS]);
    struct list *delayed = older(&browser->tasks[DELAYED_TIMERS], &browser->tasks[NESTED_TIMERS]);
    bool keeps_waiting = !list_empty(prompt) && older(prompt, delayed) == delayed;
    if (keeps_waiting && browser->delayed_in_a_row == DELAYED_IN_A_ROW_MAX) {
        browser->delayed_in_a_row = 0;
        keeps_waiting = race_chance(run, "a task of the browser's own takes the free turn");
    }
    browser->delayed_in_a_row = keeps_waiting ? browser->delayed_in_a_row + 1 : 0;
    return keeps_waiting || list_empty(prompt) ? delayed : prompt;
}

static void drop_first(struct list *source)
{
    ref_drop(&container_of(list_shift(source), struct timer, node)->handle.ref);
}

/* A cleared timer is only found when it is picked, and that counts for the rule above. */
static struct timer *next_task(struct run *run, struct browser *browser)
{
    for (;;) {
        struct list *source = pick_source(run, browser);
        struct timer *first = first_in(source);
        if (!first || !first->cleared)
            return first;
        drop_first(source);
    }
}

static void run_callback(struct browser *browser, struct timer *timer)
{
    list_remove(&timer->node);
    browser->nesting = timer->nesting;
    timer_enter(timer);
    if (timer_repeats(timer))
        rearm(timer);
    timer_run_block(timer);
    timer_leave(timer);
}

static void end_report(struct handle *handle)
{
    ph_promise_release(container_of(handle, struct timer, handle)->rejected);
    handle_set_active(handle, false);
}

/* The report is a task, so one that is queued already can still handle the rejection. */
static void post_report(ph_promise *promise, void *arg)
{
    static const struct handle_ops ops = {.cancel = end_report};
    struct run *run = arg;
    struct timer *report = handle_new(run, run->at.current, sizeof *report, &ops);
    if (!report)
        return;
    report->rejected = ph_promise_hold(promise);
    post_task(report, MESSAGES);
}

static void run_report(struct run *run, struct timer *report)
{
    list_remove(&report->node);
    record_phase(run, "task");
    promise_report(report->rejected);
    end_report(&report->handle);
}

static void frame_falls_due(struct alarm *alarm, struct run *run)
{
    (void)run;
    container_of(alarm, struct browser, frame)->frame_state = FRAME_DUE;
}

/* The display's beat is not the page's, so the next frame can be any part of a period away. */
static void want_frame(struct run *run, bool just_rendered)
{
    struct browser *browser = run->model_state;
    uint64_t now = clock_now();
    uint64_t wait = FRAME_PERIOD - (now - run->started_at) % FRAME_PERIOD;
    if (just_rendered && wait < FRAME_PERIOD / 2)
        wait += FRAME_PERIOD;
    if (!just_rendered && race_chance(run, "the next frame is due at once"))
        wait = 0;
    else if (race_chance(run, "the next frame comes late"))
        wait = FRAME_PERIOD + RACE_DELAY_MS * NS_PER_MS;
    browser->frame_state = FRAME_WANTED;
    browser->frame.fire = frame_falls_due;
    alarm_set(&browser->alarms, &browser->frame, now + wait);
}

/* One callback of the rendering step, or its end. What they request waits for the next frame. */
static void render(struct run *run, struct browser *browser)
{
    if (browser->frame_state == FRAME_DUE) {
        browser->frame_state = FRAME_RENDERING;
        browser->turns++;
        browser->delayed_in_a_row = 0;
        run->refs++;
        list_move_all(&browser->frame_callbacks, &browser->frame_requests);
    }
    if (!list_empty(&browser->frame_callbacks)) {
        run_callback(browser, first_in(&browser->frame_callbacks));
        return;
    }
    record_phase(run, "render");
    note_step(run, STEP_RENDER, 0, "the page is laid out and painted");
    run->refs--;
    browser->frame_state = FRAME_UNWANTED;
    if (!list_empty(&browser->frame_requests))
        want_frame(run, true);
}

static void take_turn(void *arg)
{
    struct run *run = arg;
    struct browser *browser = run->model_state;
    ph_immediate_release(browser->next_turn);
    browser->next_turn = NULL;
    if (browser->frame_state != FRAME_RENDERING) {
        uint64_t now = clock_now();
        for (struct alarm *alarm; (alarm = alarms_take(&browser->alarms, now));)
            alarm->fire(alarm, run);
        alarms_wake(&browser->alarms);
    }
    if (browser->frame_state >= FRAME_DUE) {
        render(run, browser);
    } else {
        struct timer *task = next_task(run, browser);
        if (!task)
            return;
        browser->turns++;
        if (task->rejected)
            run_report(run, task);
        else
            run_callback(browser, task);
        ref_drop(&task->handle.ref);
    }
    ask_for_turn(run);
}

static void start(struct timer *timer)
{
    struct browser *browser = state_of(timer);
    enum verb verb = timer->handle.statement->verb;
    if (verb == VERB_REQUEST_FRAME) {
        timer_queue(timer, IN_FRAMES, 0, 0);
        list_append(&browser->frame_requests, &timer->node);
        if (browser->frame_state == FRAME_UNWANTED)
            want_frame(timer->handle.run, false);
    } else if (verb == VERB_POST_MESSAGE) {
        arm(timer, 0, 0);
    } else {
        timer->nesting = browser->nesting > NESTING_MAX ? browser->nesting : browser->nesting + 1;
        arm(timer, clock_now(), clamped_delay(timer, timer->nesting) * NS_PER_MS);
    }
}

static void clear(struct timer *timer)
{
    if (timer->handle.statement->verb == VERB_REQUEST_FRAME)
        list_remove(&timer->node);
    alarm_stop(&state_of(timer)->alarms, &timer->alarm);
}

static uint64_t iteration(const struct run *run)
{
    return ((const struct browser *)run->model_state)->turns;
}

static void begin(struct run *run)
{
    struct browser *browser = run->model_state;
    run->promises.postpone_report = post_report;
    alarms_init(&browser->alarms, run, ask_for_turn);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        list_init(&browser->tasks[source]);
    list_init(&browser->frame_requests);
    list_init(&browser->frame_callbacks);
}

static void end(struct run *run)
{
    struct browser *browser = run->model_state;
    if (browser->next_turn)
        ph_immediate_clear(browser->next_turn);
    ph_immediate_release(browser->next_turn);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        while (!list_empty(&browser->tasks[source]))
            drop_first(&browser->tasks[source]);
    alarms_destroy(&browser->alarms);
}

const struct loop_model browser_model = {
    .state_size = sizeof(struct browser),
    .begin = begin,
    .end = end,
    .iteration = iteration,
    .start = start,
    .clear = clear,
    .survives_rejections = true,
};
