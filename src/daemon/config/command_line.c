#include "daemon/config/command_line.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

enum { OPTION_CHECK = 256, OPTION_SETTING, HELP_INDENT = 6 };

static const struct option own_options[] = {{"config", required_argument, NULL, 'c'},
                                            {"check", no_argument, NULL, OPTION_CHECK},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'}};

static struct option *make_options(void)
{
    struct option *options = calloc(setting_count + COUNT_OF(own_options) + 1, sizeof *options);
    if (!options)
        return NULL;
    for (size_t i = 0; i < setting_count; i++) {
        int argument = settings[i].flags & SETTING_SWITCH ? optional_argument : required_argument;
        options[i] = (struct option){settings[i].name, argument, NULL, OPTION_SETTING + (int)i};
    }
    memcpy(options + setting_count, own_options, sizeof own_options);
    return options;
}

static int refuse_option(const char *word, struct error *error)
{
    if (!span_starts_with(span_of(word), SPAN("--")) || optopt != 0)
        return error_set(error, -EINVAL, "bad option '%s'; see phased --help", word);
    struct span rest = span_of(word + 2);
    const struct setting *setting = setting_find(span_cut(&rest, '='), "--", error);
    return setting ? error_set(error, -EINVAL, "write '%s' as --%s", word, setting->name) : -EINVAL;
}

static int add_flag(int argc, char *const *argv, const struct setting *setting,
                    struct command_line *line, struct error *error)
{
    const char *value = optarg;
    if (!value) /* getopt only takes an optional value after "=" */
        value = optind < argc && argv[optind][0] != '-' ? argv[optind++] : "on";
    else if (value == argv[optind - 1] && span_starts_with(span_of(value), SPAN("--")))
        return error_set(error, -EINVAL, "--%s needs a value", setting->name);
    return assignment_add(&line->flags, setting, (struct place){0}, span_of(value), error);
}

static int take_options(int argc, char *const *argv, const struct option *options,
                        struct command_line *line, struct error *error)
{
    optind = 0;
    int err = 0;
    while (!err) {
        const char *word = argv[optind ? optind : 1];
        int option = getopt_long(argc, argv, "+:c:hV", options, NULL);
        switch (option) {
        case -1:
            return 0;
        case 'c':
            line->config_path = optarg;
            break;
        case OPTION_CHECK:
            line->action = ACTION_CHECK;
            break;
        case 'h':
        case 'V':
            line->action = option == 'h' ? ACTION_HELP : ACTION_VERSION;
            optind = argc;
            return 0;
        case ':':
            return error_set(error, -EINVAL, "%s needs a value", word);
        case '?':
            return refuse_option(word, error);
        default:
            err = add_flag(argc, argv, &settings[option - OPTION_SETTING], line, error);
        }
    }
    return err;
}

int command_line_parse(int argc, char *const *argv, struct command_line *line, struct error *error)
{
    *line = (struct command_line){.action = ACTION_SERVE};
    list_init(&line->flags);
    struct option *options = make_options();
    if (!options)
        return error_set(error, -ENOMEM, "out of memory");
    int err = take_options(argc, argv, options, line, error);
    free(options);
    if (!err && optind < argc)
        return error_set(error, -EINVAL, "unexpected argument '%s'; to serve a folder, use --root",
                         argv[optind]);
    return err;
}

static void describe(FILE *out, const struct setting *setting)
{
    fprintf(out, setting->flags & SETTING_SWITCH ? "  --%s [%s]" : "  --%s %s", setting->name,
            setting->placeholder);
    if (setting->fallback)
        fprintf(out, "  (default %s)", setting->fallback);
    if (setting->flags & SETTING_REPEATS)
        fputs("  (repeatable)", out);
    if (setting->flags & SETTING_RESTART)
        fputs("  (needs a restart)", out);
    fprintf(out, "\n%*s%s\n", HELP_INDENT, "", setting->help);
}

void command_line_help(FILE *out)
{
    fputs("Usage: phased [-c FILE] [--check] [--SETTING VALUE]...\n"
          "Serve files over HTTP and HTTPS, and report where the event loop's time goes.\n\n"
          "  -c, --config FILE  read settings from FILE\n"
          "      --check        check the config and the files that it names, then exit\n"
          "  -h, --help         show this help\n"
          "  -V, --version      show the version\n\n"
          "Each setting is also a key in the config file. A flag wins.\n\n",
          out);
    for (size_t i = 0; i < setting_count; i++)
        describe(out, &settings[i]);
    fputs("\nSIGHUP reloads, SIGUSR1 reopens the access log, SIGTERM and SIGINT drain and stop.\n",
          out);
}
