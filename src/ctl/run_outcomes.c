/* Outputs side by side: the outcomes of a race, and the models of --compare. */
#include "ctl/run.h"
#include "ctl/table.h"
#include "scenario/language.h"

#include <errno.h>
#include <stdio.h>

enum { OUTPUT_KEPT = 1024 * 1024, RACE_ROWS = 20, ROWS_BEFORE = 2, COLUMNS_MAX = 4 };

_Static_assert((int)RACE_OUTCOMES_MAX <= COLUMNS_MAX && (int)MODEL_COUNT <= COLUMNS_MAX,
               "each needs a column");

int outcome_add(const struct step *step, void *arg)
{
    struct outcome *outcome = arg;
    outcome->rejections += step->kind == STEP_REJECTION;
    if (step->kind != STEP_LOG)
        return 0;
    outcome->cut |= outcome->output.length > OUTPUT_KEPT;
    if (outcome->cut)
        return 0;
    buffer_append(&outcome->output, step->text);
    return buffer_append(&outcome->output, SPAN("\n")) ? 0 : -ENOMEM;
}

void outcomes_free(struct outcomes *outcomes)
{
    for (size_t i = 0; i < RACE_OUTCOMES_MAX; i++)
        buffer_free(&outcomes->each[i].output);
    *outcomes = (struct outcomes){0};
}

/* Reads the rows of some outcomes: their lines, then how each ended, unless that was normal. */
struct rows {
    size_t count;
    struct column {
        struct span rest, cell;
        char ending[sizeof(struct scenario_error) + 32];
        bool ended;
    } columns[COLUMNS_MAX];
};

static void add_column(struct rows *rows, const struct outcome *outcome)
{
    struct column *column = &rows->columns[rows->count++];
    *column = (struct column){.rest = buffer_span(&outcome->output)};
    if (outcome->cut || outcome->result.status != RUN_OK)
        snprintf(column->ending, sizeof column->ending, "(%s)",
                 outcome->cut ? "and more" : outcome->result.error.text);
}

/* Returns false after the last. */
static bool next_row(struct rows *rows, bool *differs)
{
    bool any = false;
    *differs = false;
    for (size_t i = 0; i < rows->count; i++) {
        struct column *column = &rows->columns[i];
        if (column->rest.length) {
            column->cell = span_cut(&column->rest, '\n');
        } else {
            column->cell = span_of(column->ended || !column->ending[0] ? NULL : column->ending);
            column->ended = true;
        }
        struct span first = rows->columns[0].cell;
        any |= column->cell.data != NULL;
        *differs |= !column->cell.data != !first.data || !span_equals(column->cell, first);
    }
    return any;
}

/* Counts from 1. Returns 0 if they agree. */
static size_t first_difference(struct rows rows)
{
    bool differs;
    for (size_t row = 1; next_row(&rows, &differs); row++)
        if (differs)
            return row;
    return 0;
}

/* A star marks each row that differs. */
static void tabulate(struct buffer *out, const char *headings, struct rows *rows, size_t first,
                     size_t most)
{
    struct table table;
    table_start(&table, headings);
    bool differs;
    for (size_t row = 1; row < first + most && next_row(rows, &differs); row++) {
        if (row < first)
            continue;
        table_printf(&table, "%s%zu", differs ? "* " : "", row);
        for (size_t i = 0; i < rows->count; i++)
            table_text(&table, rows->columns[i].cell);
    }
    table_finish(&table, out);
}

void describe_race(struct buffer *out, const char *subject, const struct outcomes *outcomes)
{
    static const char *const headings[] = {"|<THIS RUN|<ANOTHER", "|<THIS RUN|<ANOTHER|<A THIRD",
                                           "|<THIS RUN|<ANOTHER|<A THIRD|<A FOURTH"};
    if (outcomes->count < 2)
        return;
    struct rows rows = {0};
    for (size_t i = 0; i < outcomes->count; i++)
        add_column(&rows, &outcomes->each[i]);
    size_t first = first_difference(rows);
    buffer_printf(out, "%s: this order is a race: it depends on how fast the machine is\n",
                  subject);
    tabulate(out, headings[outcomes->count - 2], &rows,
             first > ROWS_BEFORE ? first - ROWS_BEFORE : 1, RACE_ROWS);
}

void describe_models(struct buffer *out, const struct outcomes by_model[MODEL_COUNT])
{
    struct rows rows = {0};
    struct buffer headings = {0};
    for (enum model model = 0; model < MODEL_COUNT; model++) {
        if (by_model[model].count) {
            add_column(&rows, &by_model[model].each[0]);
            buffer_printf(&headings, "|<%s", model_names[model]);
        }
    }
    size_t first = first_difference(rows);
    out->failed |= headings.failed;
    if (headings.length && !headings.failed)
        tabulate(out, headings.data, &rows, 1, SIZE_MAX - 1);
    buffer_free(&headings);
    if (first)
        buffer_printf(out, "The models part at row %zu, and differ where there is a *.\n", first);
    else if (rows.count > 1)
        buffer_printf(out, "These models agree.\n");
    for (enum model model = 0; model < MODEL_COUNT; model++) {
        const struct outcome *outcome = &by_model[model].each[0];
        if (outcome->rejections && outcome->result.status != RUN_UNHANDLED_REJECTION)
            buffer_printf(out, "%s: reports an unhandled rejection, and goes on\n",
                          model_names[model]);
        describe_race(out, model_names[model], &by_model[model]);
    }
}
