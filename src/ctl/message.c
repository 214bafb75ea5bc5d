/* Text for the user's terminal: errors, and other people's bytes made harmless. */
#include "ctl/ctl.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

/* These reorder the text around them, so that one path could pass for another. */
static bool is_bidi_control(wchar_t c)
{
    return c == 0x061c || c == 0x200e || c == 0x200f || (c >= 0x202a && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

/* The length of the first character if the user's locale can print it, or else 0. */
static size_t printable_length(struct span text)
{
    mbstate_t state = {0};
    wchar_t c;
    size_t length = mbrtowc(&c, text.data, text.length, &state);
    return length <= text.length && iswprint((wint_t)c) && !is_bidi_control(c) ? length : 0;
}

void append_printable(struct buffer *out, struct span text)
{
    while (text.length) {
        size_t length = printable_length(text);
        if (length)
            buffer_append(out, (struct span){text.data, length});
        else
            buffer_printf(out, "\\x%02x", (unsigned char)text.data[0]);
        text = span_skip(text, length ? length : 1);
    }
}

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list args)
{
    char message[2 * sizeof(struct error)];
    vsnprintf(message, sizeof message, format, args);
    struct buffer line = {0};
    append_printable(&line, span_of(message));
    fprintf(stderr, "phasectl: %s\n", line.data && !line.failed ? line.data : "out of memory");
    buffer_free(&line);
}

int ctl_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    complain(format, args);
    va_end(args);
    return EXIT_FAILURE;
}

int ctl_usage_error(const char *command, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    complain(format, args);
    va_end(args);
    fprintf(stderr, "Try 'phasectl %s%s--help'.\n", command ? command : "", command ? " " : "");
    return EXIT_USAGE;
}

int ctl_bad_option(int result, char **argv)
{
    const char *argument = argv[optind - 1];
    if (result == ':')
        return ctl_usage_error(argv[0], "option '%s' needs a value", argument);
    if (optopt && !span_starts_with(span_of(argument), SPAN("--")))
        return ctl_usage_error(argv[0], "unknown option '-%c'", optopt);
    return ctl_usage_error(argv[0], "unknown option '%s'", argument);
}
