/* The input is a scenario. One that parses is printed as JavaScript, and run in each model as a
 * live worker would run it: it must end, once, account for each entry, and leave nothing behind. */
#include "fuzz.h"
#include "scenario/javascript.h"
#include "scenario/run.h"
#include "turn.h"

#include <errno.h>

enum { TIME_LIMIT_MS = 200, CLOCK_STEP_US = 100, TURNS_MAX = 5000, REPAIRS_MAX = 8 };

static uint32_t line_count;
static bool done;
static uint64_t entries_queued, entries_ended;

static void check_program(const struct program *program)
{
    const struct statement *end = program->statements + program->statements->size;
    for (const struct statement *each = program->statements + 1; each < end; each++) {
        require(each->size > 0 && each + each->size <= end);
        require(each->line > each[-1].line && each->line <= line_count);
        require(each->target < program->mention_count);
        require(each->first_operand + each->operand_count <= program->mention_count);
    }
    for (size_t i = 0; i < program->mention_count; i++)
        require(program->mentions[i].variable < program->variable_count);
}

static void check_same(const struct program *a, const struct program *b)
{
    for (uint32_t i = 0; i < a->statements->size; i++) {
        const struct statement *ours = &a->statements[i];
        const struct statement *theirs = &b->statements[i];
        require(ours->size == theirs->size && ours->verb == theirs->verb);
        require(ours->line == theirs->line && span_equals(ours->source, theirs->source));
    }
}

static void check_resaved(struct span text, const struct program *program,
                          const struct scenario_error *error)
{
    struct buffer resaved = {0};
    if (!resave(text, SPAN(""), &resaved))
        return;
    struct program other;
    struct scenario_error other_error = {0};
    require((program_parse(buffer_span(&resaved), &other, &other_error) == 0) == (program != NULL));
    require(error->line == other_error.line && strcmp(error->text, other_error.text) == 0);
    if (program) {
        check_same(program, &other);
        program_free(&other);
    }
    buffer_free(&resaved);
}

static int note_step(const struct step *step, void *arg)
{
    (void)arg;
    require(!done && step->kind < STEP_KIND_COUNT && step->phase);
    require(step->line <= line_count && step->queued_by <= line_count);
    require(!contains(step->text, SPAN("\n")) && !contains(step->callback, SPAN("\n")));
    require((step->entry.id != 0) == (step->kind >= STEP_QUEUED));
    if (step->kind == STEP_QUEUED)
        require(step->entry.id == ++entries_queued);
    entries_ended += step->kind >= STEP_RUN;
    require(entries_ended <= entries_queued);
    return 0;
}

static void note_done(const struct run_result *result, void *arg)
{
    (void)arg;
    require(!done && result->status < RUN_STATUS_COUNT && result->error.line <= line_count);
    require(result->status == RUN_OK || result->error.text[0]);
    require(entries_ended == entries_queued && result->end_line <= line_count);
    done = true;
}

static void check_javascript(struct span text, uint32_t line, void *arg)
{
    (void)arg;
    require(line <= line_count && !contains(text, SPAN("\n")) && !contains(text, SPAN("\r")));
}

static void run_program(const struct program *program, enum model model)
{
    _Atomic enum run_status cancelled = RUN_OK;
    const struct run_options options = {
        .model = model,
        .delay_at = (uint32_t)roll(8),
        .cancelled = &cancelled,
        .directory = "/nonexistent",
        .on_step = note_step,
        .time_limit_ms = TIME_LIMIT_MS,
        .on_done = note_done,
    };
    fake_clock_step = CLOCK_STEP_US * NS_PER_US;
    done = false;
    entries_queued = entries_ended = 0;
    struct run *run = run_live(turned_loop(), program, &options);
    require(run);
    size_t cancel_at = roll(4) ? SIZE_MAX : roll(8);
    for (size_t turns = 0; !done; turns += !pool_has_work()) {
        require(turns < TURNS_MAX);
        if (turns == cancel_at) {
            cancelled = RUN_STOPPED;
            run_continues(run);
        }
        turn();
    }
    turn();
    require(!loop_is_held());
}

/* Returns the line at fault, or 0 once the scenario has run. */
static uint32_t try_scenario(struct span text)
{
    struct program program;
    struct scenario_error error = {0};
    int err = program_parse(text, &program, &error);
    check_resaved(text, err ? NULL : &program, &error);
    if (err) {
        require(err == -EINVAL && error.text[0] && error.line > 0 && error.line <= line_count);
        return error.line;
    }
    check_program(&program);
    require(javascript_write(&program, NULL, check_javascript, NULL) == 0);
    /* Each connection holds a loopback port for a minute afterwards, so few may be made. */
    bool runs = !contains(text, SPAN("connect")) || roll(16) == 0;
    for (enum model model = 0; runs && model < MODEL_COUNT; model++)
        if (program_check_model(&program, model, &error) == 0)
            run_program(&program, model);
    program_free(&program);
    return 0;
}

static void blank_line(struct span text, uint32_t number)
{
    struct span line = span_cut(&text, '\n');
    while (--number > 0)
        line = span_cut(&text, '\n');
    require(line.length > 0);
    memset((char *)line.data, ' ', line.length);
}

void fuzz(struct span input)
{
    line_count = 1;
    for (size_t i = 0; i < input.length; i++)
        line_count += input.data[i] == '\n';
    /* Few inputs would ever run, if their bad lines were not taken out. */
    struct span text = isolate(input);
    for (uint32_t repairs = 0, line; repairs < REPAIRS_MAX && (line = try_scenario(text));
         repairs++)
        blank_line(text, line);
    release(text);
}
