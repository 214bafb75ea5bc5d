#include "ctl/run.h"

#include "base/units.h"
#include "base/whole_file.h"
#include "scenario/javascript.h"
#include "scenario/language.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_CUT_SHORT = 3, REPEAT_MAX = 1000000, KEPT_OUTPUT_MAX = 64 * 1024 * 1024 };
enum { COMPARE_TIME_LIMIT_MS = 10000 };

enum view { VIEW_DEFAULT, VIEW_PLAIN, VIEW_EXPLAIN, VIEW_COMPARE, VIEW_JAVASCRIPT };

struct command {
    struct run_target target;
    char directory[PATH_MAX];
    enum view view;
    enum model model;
    uint64_t repeat; /* 0 for one run that is shown as it goes */
    uint64_t time_limit_ms;
    bool has_worker, has_model, shows_queues, races;

    /* Of the current run. */
    struct outcome *outcome;
    struct explainer explainer;
    struct buffer output, shown;
};

static const char help[] =
    "Usage: phasectl run [OPTION]... FILE\n"
    "Run a scenario on phased's event loop, and print what it logs. If the order is a race,\n"
    "say so on stderr, with the other outcomes.\n\n"
    "  -m, --model NAME  whose order to follow: node (11 and later), node10 or browser\n"
    "  -c, --compare     run it in each model, and print the outputs side by side\n"
    "      --js          print it as JavaScript, and run nothing\n"
    "  -e, --explain     give each line's iteration, phase and time and what queued it, and\n"
    "                    show waits, late timers and pool jobs\n"
    "  -q, --queues      the same, with the queues as they stand before each callback\n"
    "  -r, --repeat N    run it N times, with short random pauses, and tally the orders\n"
    "  -t, --time-limit TIME  stop it after this long, such as 500ms (with --compare, 10s)\n"
    "      --on ADMIN    run it on a live worker of a daemon that has --allow-scenarios, and\n"
    "                    print the explained lines as JSON, unless another form is asked for\n"
    "  -w, --worker N    with --on: which worker (0)\n"
    "      --races       with --on: look for races there too, which may run it several times\n"
    "  -p, --plain       print only what it logs, and do not look for races\n\n"
    "ADMIN is ADDR:PORT, http://ADDR:PORT or unix:PATH. A bearer token is taken from\n"
    "$PHASED_ADMIN_TOKEN. Exit status: 1 for an unhandled rejection, 2 for a bad file, 3 if a\n"
    "limit or the system cut the run short. Examples are in " SCENARIOS_DIR ".\n";

static void append_line(struct buffer *out, struct span text)
{
    buffer_append(out, text);
    buffer_append(out, SPAN("\n"));
}

/* At once, because a scenario may never end. */
static int print_shown(struct command *command)
{
    size_t length = command->shown.length;
    command->shown.length = 0;
    if (length && (fwrite(command->shown.data, 1, length, stdout) < length || fflush(stdout) != 0))
        return -errno;
    return 0;
}

static int show_step(const struct step *step, void *arg)
{
    struct command *command = arg;
    if (command->view == VIEW_EXPLAIN)
        explain_step(&command->explainer, &command->shown, step);
    else if (step->kind == STEP_LOG)
        append_line(&command->shown, step->text);
    if (command->repeat && step->kind == STEP_LOG)
        append_line(&command->output, step->text);
    if (command->shown.failed || command->output.failed || outcome_add(step, command->outcome) < 0)
        return -ENOMEM;
    if (command->repeat)
        return command->shown.length > KEPT_OUTPUT_MAX ? -EFBIG : 0;
    if (step->kind == STEP_REJECTION && command->model != MODEL_NODE)
        fprintf(stderr, "%s: unhandled rejection, from line %" PRIu32 "; the run goes on\n",
                command->target.file, step->line);
    return print_shown(command);
}

static bool looks_for_races(const struct command *command)
{
    if (command->target.admin) /* each trial would hold up its traffic again */
        return command->races && !command->repeat;
    return !command->repeat && (command->races || command->view != VIEW_PLAIN);
}

static int run_on_worker(struct command *command, struct run_options *options,
                         struct outcomes *outcomes)
{
    struct buffer reply = {0};
    int code = live_fetch(&command->target, options, looks_for_races(command), &reply);
    bool as_json = command->view == VIEW_DEFAULT && !command->repeat;
    if (as_json) {
        options->on_step = outcome_add;
        options->arg = command->outcome;
    }
    if (!code)
        code = live_replay(buffer_span(&reply), options, outcomes);
    if (!code && as_json)
        fwrite(reply.data, 1, reply.length, stdout);
    buffer_free(&reply);
    return code;
}

static void search_for_races(const struct program *program, struct run_options *options,
                             struct outcomes *outcomes)
{
    struct race_search search;
    race_search_begin(&search, &outcomes->each[0].result);
    while (race_search_next(&search, options)) {
        struct outcome *trial = &outcomes->each[outcomes->count];
        buffer_free(&trial->output);
        *trial = (struct outcome){0};
        options->on_step = outcome_add;
        options->arg = trial;
        run_alone(program, options, &trial->result);
        outcomes->count += race_search_note(&search, &trial->result);
    }
}

/* Returns 0, or an exit code if there is no result. Free the outcomes in any case. */
static int run_once(struct command *command, uint32_t jitter_seed, struct outcomes *outcomes)
{
    outcomes->count = 1;
    command->outcome = &outcomes->each[0];
    command->output.length = command->shown.length = 0;
    command->explainer = (struct explainer){.shows_queues = command->shows_queues};
    if (command->view == VIEW_EXPLAIN)
        explain_heading(&command->shown);
    bool only_keeps = command->view == VIEW_COMPARE;
    struct run_options options = {
        .model = command->model,
        .directory = command->directory,
        .jitter_seed = jitter_seed,
        .time_limit_ms = (uint32_t)command->time_limit_ms,
        .time_limit_name = "--time-limit",
        .on_step = only_keeps ? outcome_add : show_step,
        .arg = only_keeps ? (void *)command->outcome : command,
    };
    if (command->target.admin)
        return run_on_worker(command, &options, outcomes);
    run_alone(&command->target.program, &options, &command->outcome->result);
    if (looks_for_races(command))
        search_for_races(&command->target.program, &options, outcomes);
    return 0;
}

static void describe_end(struct buffer *out, const char *file, const struct run_result *result)
{
    if (result->status == RUN_OK)
        return;
    if (result->error.line)
        buffer_printf(out, "%s:%" PRIu32 ": ", file, result->error.line);
    else
        buffer_printf(out, "%s: ", file);
    append_printable(out, span_of(result->error.text));
    if (result->setting)
        buffer_printf(out, ", set by %s", result->setting);
    buffer_append(out, SPAN("\n"));
}

/* Frees `text`. */
static void print_text(struct buffer *text, FILE *to)
{
    fflush(stdout);
    if (text->failed)
        ctl_fail("out of memory");
    else if (text->length)
        fwrite(text->data, 1, text->length, to);
    buffer_free(text);
}

static int exit_code(enum run_status status)
{
    static const int codes[RUN_STATUS_COUNT] = {
        [RUN_UNHANDLED_REJECTION] = EXIT_FAILURE,
        [RUN_BAD_SCENARIO] = EXIT_USAGE,
        [RUN_LIMIT] = EXIT_CUT_SHORT,
        [RUN_FAILED] = EXIT_CUT_SHORT,
        [RUN_STOPPED] = EXIT_CUT_SHORT,
    };
    return codes[status];
}

static int conclude(const char *file, const struct run_result *result)
{
    struct buffer message = {0};
    describe_end(&message, file, result);
    print_text(&message, stderr);
    return exit_code(result->status);
}

/* How a run ended is part of its order. Returns 0, or an exit code if it cannot be counted. */
static int count_run(struct command *command, const struct run_result *result, struct tally *tally)
{
    const char *file = command->target.file;
    if (result->status == RUN_FAILED)
        return conclude(file, result);
    describe_end(&command->output, file, result);
    describe_end(&command->shown, file, result);
    if (command->output.failed || command->shown.failed ||
        !tally_add(tally, buffer_span(&command->output), buffer_span(&command->shown)))
        return ctl_fail("out of memory");
    return 0;
}

static int run_repeatedly(struct command *command)
{
    struct tally tally = {0};
    enum run_status worst = RUN_OK;
    int code = 0;
    for (uint32_t seed = 1; !code && seed <= command->repeat; seed++) {
        struct outcomes outcomes = {0};
        const struct run_result *result = &outcomes.each[0].result;
        code = run_once(command, seed, &outcomes);
        if (!code)
            code = count_run(command, result, &tally);
        worst = result->status > worst ? result->status : worst;
        outcomes_free(&outcomes);
    }
    if (!code)
        tally_print(&tally);
    tally_free(&tally);
    return code ? code : exit_code(worst);
}

static int run_and_show(struct command *command)
{
    struct outcomes outcomes = {0};
    int code = run_once(command, 0, &outcomes);
    if (!code) {
        const struct run_result *result = &outcomes.each[0].result;
        code = conclude(command->target.file, result);
        struct buffer notes = {0};
        if (command->view == VIEW_EXPLAIN && result->status == RUN_UNHANDLED_REJECTION)
            buffer_printf(&notes, "%s:%" PRIu32 ": the promise was rejected here\n",
                          command->target.file, result->end_line);
        describe_race(&notes, command->target.file, &outcomes);
        print_text(&notes, stderr);
    }
    outcomes_free(&outcomes);
    return code;
}

/* How a run ends is part of what is compared, so it fails only if no model has all the verbs. */
static int compare_models(struct command *command)
{
    struct outcomes by_model[MODEL_COUNT] = {0};
    struct buffer lacks = {0};
    size_t ran = 0;
    int code = 0;
    if (!command->time_limit_ms)
        command->time_limit_ms = COMPARE_TIME_LIMIT_MS;
    for (command->model = 0; !code && command->model < MODEL_COUNT; command->model++) {
        struct run_result lack = {.status = RUN_BAD_SCENARIO};
        if (program_check_model(&command->target.program, command->model, &lack.error) < 0) {
            describe_end(&lacks, command->target.file, &lack);
        } else {
            code = run_once(command, 0, &by_model[command->model]);
            ran++;
        }
    }
    struct buffer text = {0};
    if (!code)
        describe_models(&text, by_model);
    print_text(&text, stdout);
    print_text(&lacks, ran ? stdout : stderr);
    for (enum model model = 0; model < MODEL_COUNT; model++)
        outcomes_free(&by_model[model]);
    return ran ? code : EXIT_USAGE;
}

static void print_javascript_line(struct span text, uint32_t line, void *arg)
{
    (void)line, (void)arg;
    printf("%.*s\n", (int)text.length, text.data);
}

static int print_javascript(const struct command *command)
{
    const char *directory = strcmp(command->directory, ".") == 0 ? NULL : command->directory;
    if (javascript_write(&command->target.program, directory, print_javascript_line, NULL) < 0)
        return ctl_fail("out of memory");
    return EXIT_SUCCESS;
}

static int load(struct command *command, struct scenario_error *error)
{
    struct run_target *target = &command->target;
    int err = read_whole_file(target->file, SCENARIO_SIZE_MAX, &target->source);
    if (err == -EFBIG)
        return scenario_fault(error, 0, "larger than %d MiB", SCENARIO_SIZE_MAX >> 20);
    if (err)
        return scenario_fault(error, 0, "cannot read (%s)", strerrorname_np(-err));
    err = program_parse(buffer_span(&target->source), &target->program, error);
    if (!err && (command->has_model || command->view < VIEW_COMPARE))
        err = program_check_model(&target->program, command->model, error);
    return err;
}

static int load_and_run(struct command *command)
{
    struct run_result bad = {.status = RUN_BAD_SCENARIO};
    if (load(command, &bad.error) < 0)
        return conclude(command->target.file, &bad);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", command->target.file);
    snprintf(command->directory, sizeof command->directory, "%s", dirname(path));
    if (command->view == VIEW_JAVASCRIPT)
        return print_javascript(command);
    if (command->view == VIEW_COMPARE)
        return compare_models(command);
    return command->repeat ? run_repeatedly(command) : run_and_show(command);
}

enum { GO_ON = -1, OPTION_ON = 256, OPTION_JS, OPTION_RACES };

/* Of --explain and --plain the last counts. The other forms go with none. */
static int choose_view(struct command *command, enum view view, char **argv)
{
    if (command->view != VIEW_DEFAULT && command->view != view &&
        (view >= VIEW_COMPARE || command->view >= VIEW_COMPARE))
        return ctl_usage_error(argv[0], "choose one of --compare, --js, --explain and --plain");
    command->view = view;
    return GO_ON;
}

/* Returns GO_ON or an exit code. */
static int take_option(struct command *command, int option, char **argv)
{
    switch (option) {
    case 'e':
    case 'q':
        command->shows_queues |= option == 'q';
        return choose_view(command, VIEW_EXPLAIN, argv);
    case 'p':
        return choose_view(command, VIEW_PLAIN, argv);
    case 'c':
        return choose_view(command, VIEW_COMPARE, argv);
    case OPTION_JS:
        return choose_view(command, VIEW_JAVASCRIPT, argv);
    case OPTION_RACES:
        command->races = true;
        return GO_ON;
    case 'm':
        command->has_model = true;
        if (!model_parse(span_of(optarg), &command->model))
            return ctl_usage_error(argv[0], "--model takes " MODEL_CHOICES ", not '%s'", optarg);
        return GO_ON;
    case 't':
        if (!units_duration_ms(span_of(optarg), &command->time_limit_ms) ||
            command->time_limit_ms == 0 || command->time_limit_ms > INT32_MAX)
            return ctl_usage_error(argv[0], "--time-limit takes 1ms to 24d, not '%s'", optarg);
        return GO_ON;
    case 'r':
        if (!span_to_number(span_of(optarg), &command->repeat) || command->repeat == 0 ||
            command->repeat > REPEAT_MAX)
            return ctl_usage_error(argv[0], "--repeat takes 1 to %d, not '%s'", REPEAT_MAX, optarg);
        return GO_ON;
    case 'w':
        command->has_worker = true;
        if (!span_to_number(span_of(optarg), &command->target.worker))
            return ctl_usage_error(argv[0], "--worker takes a number, not '%s'", optarg);
        return GO_ON;
    case OPTION_ON:
        command->target.admin = optarg;
        return GO_ON;
    case 'h':
        fputs(help, stdout);
        return EXIT_SUCCESS;
    default:
        return ctl_bad_option(option, argv);
    }
}

int run_command(int argc, char **argv)
{
    static const struct option options[] = {
        {"explain", no_argument, NULL, 'e'},
        {"queues", no_argument, NULL, 'q'},
        {"model", required_argument, NULL, 'm'},
        {"compare", no_argument, NULL, 'c'},
        {"races", no_argument, NULL, OPTION_RACES},
        {"js", no_argument, NULL, OPTION_JS},
        {"time-limit", required_argument, NULL, 't'},
        {"plain", no_argument, NULL, 'p'},
        {"repeat", required_argument, NULL, 'r'},
        {"on", required_argument, NULL, OPTION_ON},
        {"worker", required_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct command command = {0};
    for (int option; (option = getopt_long(argc, argv, ":eqm:ct:pr:w:h", options, NULL)) != -1;) {
        int code = take_option(&command, option, argv);
        if (code != GO_ON)
            return code;
    }
    if (argc - optind != 1)
        return ctl_usage_error(argv[0], "one scenario file is needed");
    if (command.has_worker && !command.target.admin)
        return ctl_usage_error(argv[0], "--worker needs --on");
    if (command.view >= VIEW_COMPARE && command.repeat)
        return ctl_usage_error(argv[0], "--repeat does not go with --compare or --js");
    if (command.view == VIEW_COMPARE && command.has_model)
        return ctl_usage_error(argv[0], "--compare runs every model: leave out --model");
    command.target.file = argv[optind];
    int code = load_and_run(&command);
    program_free(&command.target.program);
    buffer_free(&command.target.source);
    buffer_free(&command.output);
    buffer_free(&command.shown);
    return code;
}
