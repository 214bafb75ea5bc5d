#include "ctl/run.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_CUT_SHORT = 3, REPEAT_MAX = 1000000, KEPT_OUTPUT_MAX = 64 * 1024 * 1024 };

enum view { VIEW_DEFAULT, VIEW_PLAIN, VIEW_EXPLAIN };

struct command {
    struct run_target target;
    enum view view;
    uint64_t repeat; /* 0 for one run that is shown as it goes */
    bool has_worker;
    struct buffer output, shown; /* of the current run */
};

static const char help[] =
    "Usage: phasectl run [OPTION]... FILE\n"
    "Run a scenario on phased's event loop, and print what it logs.\n\n"
    "  -e, --explain     give each line's iteration, phase and time and what queued it, and\n"
    "                    show waits, late timers and pool jobs\n"
    "  -r, --repeat N    run it N times, with short random pauses, and tally the orders\n"
    "      --on ADMIN    run it on a live worker of a daemon that has --allow-scenarios, and\n"
    "                    print the explained lines as JSON, unless --explain or --plain is given\n"
    "  -w, --worker N    with --on: which worker (0)\n"
    "  -p, --plain       print only what it logs\n\n"
    "ADMIN is ADDR:PORT, http://ADDR:PORT or unix:PATH. A bearer token is taken from\n"
    "$PHASED_ADMIN_TOKEN. Exit status: 1 for an unhandled rejection, 2 for a bad file, 3 if a\n"
    "limit or the system cut the run short. Examples are in " SCENARIOS_DIR ".\n";

#define COLUMNS "%4s  %-9s %8s  %-26s %4s  "

static void explain_step(struct buffer *out, const struct step *step)
{
    char iteration[24];
    char ms[24];
    char queued_by[96] = "";
    char line[16] = "";
    snprintf(iteration, sizeof iteration, "%" PRIu64, step->iteration);
    snprintf(ms, sizeof ms, "%.1f", (double)step->at / NS_PER_MS);
    if (step->queued_by)
        snprintf(queued_by, sizeof queued_by, "line %" PRIu32 ": %.*s", step->queued_by,
                 WORD(step->callback));
    if (step->line)
        snprintf(line, sizeof line, "%" PRIu32, step->line);
    buffer_printf(out, COLUMNS, iteration, step->phase, ms, queued_by, line);
    buffer_printf(out, step->kind == STEP_LOG ? "%.*s\n" : "(%.*s)\n", (int)step->text.length,
                  step->text.data);
}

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
        explain_step(&command->shown, step);
    else if (step->kind == STEP_LOG)
        append_line(&command->shown, step->text);
    if (command->repeat && step->kind == STEP_LOG)
        append_line(&command->output, step->text);
    if (command->shown.failed || command->output.failed)
        return -ENOMEM;
    if (!command->repeat)
        return print_shown(command);
    return command->shown.length > KEPT_OUTPUT_MAX ? -EFBIG : 0;
}

static int ignore_step(const struct step *step, void *arg)
{
    (void)step, (void)arg;
    return 0;
}

static int run_on_worker(struct command *command, struct run_options *options,
                         struct run_result *result)
{
    struct buffer reply = {0};
    int code = live_fetch(&command->target, options->jitter_seed, &reply);
    bool as_json = command->view == VIEW_DEFAULT && !command->repeat;
    if (as_json)
        options->on_step = ignore_step;
    if (!code)
        code = live_replay(buffer_span(&reply), options, result);
    if (!code && as_json)
        fwrite(reply.data, 1, reply.length, stdout);
    buffer_free(&reply);
    return code;
}

/* Returns 0, or an exit code if there is no result. */
static int run_once(struct command *command, uint32_t jitter_seed, struct run_result *result)
{
    command->output.length = command->shown.length = 0;
    if (command->view == VIEW_EXPLAIN)
        buffer_printf(&command->shown, COLUMNS "OUTPUT\n", "ITER", "PHASE", "MS", "QUEUED BY",
                      "LINE");
    struct run_options options = {.on_step = show_step, .arg = command, .jitter_seed = jitter_seed};
    if (command->target.admin)
        return run_on_worker(command, &options, result);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", command->target.file);
    options.directory = dirname(path);
    run_alone(&command->target.program, &options, result);
    return 0;
}

static void describe_error(struct buffer *out, const char *file, const struct scenario_error *error)
{
    if (error->line)
        buffer_printf(out, "%s:%" PRIu32 ": ", file, error->line);
    else
        buffer_printf(out, "%s: ", file);
    append_printable(out, span_of(error->text));
    buffer_append(out, SPAN("\n"));
}

static int exit_code(enum run_status status)
{
    static const int codes[RUN_STATUS_COUNT] = {
        [RUN_UNHANDLED_REJECTION] = EXIT_FAILURE,
        [RUN_BAD_SCENARIO] = EXIT_USAGE,
        [RUN_LIMIT] = EXIT_CUT_SHORT,
        [RUN_FAILED] = EXIT_CUT_SHORT,
    };
    return codes[status];
}

static int conclude(const char *file, const struct run_result *result)
{
    if (result->status == RUN_OK)
        return EXIT_SUCCESS;
    struct buffer message = {0};
    describe_error(&message, file, &result->error);
    fflush(stdout);
    fputs(message.failed ? "phasectl: out of memory\n" : message.data, stderr);
    buffer_free(&message);
    return exit_code(result->status);
}

/* How a run ended is part of its order. Returns 0, or an exit code if it cannot be counted. */
static int count_run(struct command *command, const struct run_result *result, struct tally *tally)
{
    const char *file = command->target.file;
    if (result->status == RUN_FAILED)
        return conclude(file, result);
    if (result->status != RUN_OK) {
        describe_error(&command->output, file, &result->error);
        describe_error(&command->shown, file, &result->error);
    }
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
        struct run_result result = {0};
        code = run_once(command, seed, &result);
        if (!code)
            code = count_run(command, &result, &tally);
        worst = result.status > worst ? result.status : worst;
    }
    if (!code)
        tally_print(&tally);
    tally_free(&tally);
    return code ? code : exit_code(worst);
}

/* Stops once it has too much for the parser. The file may be a pipe. */
static int read_source(const char *file, struct buffer *source)
{
    int fd = open(file, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int err = 0;
    char chunk[BUFSIZ];
    for (ssize_t count = 1; !err && count && source->length <= SCENARIO_SIZE_MAX;) {
        count = read(fd, chunk, sizeof chunk);
        if (count < 0)
            err = errno == EINTR ? 0 : -errno;
        else if (!buffer_append(source, (struct span){chunk, (size_t)count}))
            err = -ENOMEM;
    }
    close(fd);
    return err;
}

static int load_and_run(struct command *command)
{
    struct run_target *target = &command->target;
    struct run_result result = {.status = RUN_BAD_SCENARIO};
    int err = read_source(target->file, &target->source);
    if (err)
        scenario_fault(&result.error, 0, "cannot read (%s)", strerrorname_np(-err));
    else
        err = program_parse(buffer_span(&target->source), &target->program, &result.error);
    if (err)
        return conclude(target->file, &result);
    if (command->repeat)
        return run_repeatedly(command);
    int code = run_once(command, 0, &result);
    return code ? code : conclude(target->file, &result);
}

enum { GO_ON = -1, OPTION_ON = 256 };

/* Returns GO_ON or an exit code. */
static int take_option(struct command *command, int option, char **argv)
{
    switch (option) {
    case 'e':
    case 'p':
        command->view = option == 'e' ? VIEW_EXPLAIN : VIEW_PLAIN;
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
        {"plain", no_argument, NULL, 'p'},
        {"repeat", required_argument, NULL, 'r'},
        {"on", required_argument, NULL, OPTION_ON},
        {"worker", required_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct command command = {0};
    for (int option; (option = getopt_long(argc, argv, ":epr:w:h", options, NULL)) != -1;) {
        int code = take_option(&command, option, argv);
        if (code != GO_ON)
            return code;
    }
    if (argc - optind != 1)
        return ctl_usage_error(argv[0], "one scenario file is needed");
    if (command.has_worker && !command.target.admin)
        return ctl_usage_error(argv[0], "--worker needs --on");
    command.target.file = argv[optind];
    int code = load_and_run(&command);
    program_free(&command.target.program);
    buffer_free(&command.target.source);
    buffer_free(&command.output);
    buffer_free(&command.shown);
    return code;
}
