/* Follows each callback through its queue, and reports the steps of a run. An entry only mirrors
 * what the loop has queued: it decides nothing. */
#include "loop/meter/meter.h"
#include "scenario/model.h"
#include "scenario/races.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

/* Less than this is the cost of asking the kernel, not a sleep. */
#define WAIT_LEAST (100 * NS_PER_US)

enum { LABEL_MAX = 60 };

static const char *const phase_of[PLACE_COUNT] = {
    [IN_TIMERS] = "timers",    [IN_POOL] = "poll",       [IN_POLL] = "poll",
    [IN_IMMEDIATES] = "check", [IN_CLOSE] = "close",     [IN_TASKS] = "task",
    [IN_FRAMES] = "render",    [IN_TICKS] = "next_tick", [IN_MICROTASKS] = "microtask",
};

/* Every step repeats it, so a long one is cut, between characters. */
static struct span label_of(const struct statement *statement)
{
    struct span text = statement->source;
    if (text.length > LABEL_MAX) {
        text.length = LABEL_MAX;
        while (text.length && (text.data[text.length] & 0xc0) == 0x80)
            text.length--;
    }
    return text;
}

static uint64_t time_waited(const struct run *run)
{
    return counter_get(&loop_meter(run->loop)->account_ns[ACCOUNT_WAIT]);
}

static struct step step_here(const struct run *run, enum step_kind kind, struct span text)
{
    const struct position *at = &run->at;
    const struct statement *nowhere = run->program->statements;
    const struct statement *callback = at->in_callback ? at->callback : nowhere;
    return (struct step){
        .kind = kind,
        .text = text,
        .callback = label_of(callback),
        .phase = at->phase,
        .interrupts = at->in_drain ? at->interrupted : NULL,
        .iteration = run->model->iteration ? run->model->iteration(run)
                                           : ph_loop_iteration(run->loop) - run->first_iteration,
        .at = ns_between(run->started_at, clock_now()),
        .line = (at->in_callback ? at->current : nowhere)->line,
        .queued_by = callback->line,
    };
}

static void report(struct run *run, const struct step *step)
{
    run->record.steps++;
    if (!run->stopped)
        run_check(run, run->options.on_step(step, run->options.arg));
}

static struct step entry_step(const struct run *run, enum step_kind kind, const struct entry *entry)
{
    static const char *const texts[STEP_KIND_COUNT] = {
        [STEP_QUEUED] = "is queued",       [STEP_MOVED] = "is ready",           [STEP_RUN] = "runs",
        [STEP_CANCELLED] = "is cancelled", [STEP_WAITING] = "is still waiting",
    };
    struct step step = step_here(run, kind, span_of(texts[kind]));
    step.entry = (struct step_entry){
        .id = entry->id,
        .due = ns_between(run->started_at, entry->due),
        .place = entry->place,
        .label = label_of(entry->statement),
        .line = entry->statement->line,
        .queued_by = entry->queued_by,
        .internal = entry->internal,
    };
    return step;
}

static void report_entry(struct run *run, enum step_kind kind, const struct entry *entry)
{
    struct step step = entry_step(run, kind, entry);
    run->races.queues_changed |= entry->place < IN_TICKS && kind != STEP_MOVED;
    report(run, &step);
}

static void take_out(struct run *run, struct entry *entry, enum step_kind kind)
{
    struct entry was = *entry;
    list_remove(&entry->node);
    entry->id = 0;
    report_entry(run, kind, &was);
}

void entry_queue(struct run *run, struct entry *entry, enum place place,
                 const struct statement *statement, uint32_t delay_ms, uint64_t due)
{
    if (run->stopped)
        return;
    entry->id = ++run->record.last_id;
    entry->statement = statement;
    entry->place = place;
    entry->due = due;
    entry->ideal_ms = run->races.ideal_ms + delay_ms;
    entry->queued_by = run->at.in_callback ? run->at.current->line : statement->line;
    list_append(&run->record.entries, &entry->node);
    report_entry(run, STEP_QUEUED, entry);
}

void entry_move(struct run *run, struct entry *entry, enum place place)
{
    if (!entry->id || entry->place == place)
        return;
    entry->place = place;
    report_entry(run, STEP_MOVED, entry);
}

void entry_cancel(struct run *run, struct entry *entry)
{
    if (entry->id)
        take_out(run, entry, STEP_CANCELLED);
}

void note_step(struct run *run, enum step_kind kind, uint64_t duration, const char *format, ...)
{
    char text[STEP_NOTE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct step step = step_here(run, kind, span_of(text));
    step.duration = duration;
    if (kind == STEP_BUSY) /* only known once it is over */
        step.at = step.at > duration ? step.at - duration : 0;
    if (kind == STEP_WAIT)
        step.at = ns_between(run->started_at, run->record.left_at);
    if (kind == STEP_REJECTION)
        step.line = run->result.end_line;
    report(run, &step);
}

void record_log(struct run *run, struct span text)
{
    run->result.output_hash =
        XXH3_64bits_withSeed(text.data, text.length, run->result.output_hash + 1);
    struct step step = step_here(run, STEP_LOG, text);
    report(run, &step);
}

void record_statement(struct run *run)
{
    struct step step = step_here(run, STEP_STATEMENT, label_of(run->at.current));
    report(run, &step);
}

static void note_any_wait(struct run *run)
{
    uint64_t waited = time_waited(run) - run->record.waited;
    run->record.waited += waited;
    if (waited < WAIT_LEAST)
        return;
    bool polls = run->options.model != MODEL_BROWSER;
    run->at.phase = polls ? "poll" : "idle";
    note_step(run, STEP_WAIT, waited, "waits %.1f ms%s", in_ms(waited), polls ? " in poll" : "");
}

void record_phase(struct run *run, const char *phase)
{
    run->at.in_drain = false;
    note_any_wait(run);
    run->at.phase = run->at.interrupted = phase;
    run->record.phase_iteration = ph_loop_iteration(run->loop);
    run->used[USE_CHAIN] = 0;
}

bool enter_callback(struct run *run, struct entry *entry)
{
    bool in_drain = entry->place >= IN_TICKS;
    if (run->stopped)
        return false;
    if (!in_drain)
        record_phase(run, phase_of[entry->place]);
    else if (run->record.phase_iteration != ph_loop_iteration(run->loop))
        record_phase(run, "poll"); /* the end of a stream has closed a server */
    notice_finished_jobs(run);
    run->at.phase = phase_of[entry->place];
    run->at.in_drain = in_drain;
    run->at.callback = run->at.current = entry->statement;
    run->at.in_callback = true;
    if (!run_continues(run) || !run_use(run, USE_CHAIN, 1))
        return false;
    take_out(run, entry, STEP_RUN);
    if (run->model->on_callback)
        run->model->on_callback(run);
    race_before_callback(run, entry);
    return !run->stopped;
}

void leave_callback(struct run *run)
{
    if (!run->stopped)
        race_after_callback(run);
    run->at.in_callback = false;
    run->record.left_at = clock_now();
}

void record_start(struct run *run)
{
    race_at_start(run);
    run->started_at = clock_now();
    run->first_iteration = ph_loop_iteration(run->loop);
    run->record.waited = time_waited(run);
    record_phase(run, "main");
    run->at.in_callback = true;
    race_before_callback(run, &(struct entry){0});
}

void record_end(struct run *run)
{
    run->at.in_callback = false;
    int err = 0;
    for (struct list *node; (node = list_shift(&run->record.entries));) {
        struct entry *entry = container_of(node, struct entry, node);
        struct step step = entry_step(run, STEP_WAITING, entry);
        entry->id = 0;
        if (!err)
            err = run->options.on_step(&step, run->options.arg);
    }
}
