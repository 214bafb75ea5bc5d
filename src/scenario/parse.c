/* The first pass: lines, blocks and arguments. */
#include "base/encoding.h"
#include "scenario/language.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEPTH_MAX = 100 };

struct parser {
    struct buffer statements, mentions;
    struct {
        struct span indent;
        uint32_t owner;
    } open[DEPTH_MAX + 1];
    size_t depth;
    uint32_t line, loops_max;
    struct span text; /* of that line, without its comment */
    struct scenario_error *error;
};

int scenario_fault(struct scenario_error *error, uint32_t line, const char *format, ...)
{
    *error = (struct scenario_error){.line = line};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return -EINVAL;
}

static int fail(struct parser *parser, const char *cause)
{
    return scenario_fault(parser->error, parser->line, "%s", cause);
}

static int fail_at(struct parser *parser, const char *before, struct span word, const char *after)
{
    return scenario_fault(parser->error, parser->line, "%s'%.*s'%s", before, WORD(word), after);
}

static uint32_t statement_count(const struct parser *parser)
{
    return (uint32_t)(parser->statements.length / sizeof(struct statement));
}

static struct statement *statement_at(const struct parser *parser, uint32_t index)
{
    return (struct statement *)(void *)parser->statements.data + index;
}

static uint32_t mention_count(const struct parser *parser)
{
    return (uint32_t)(parser->mentions.length / sizeof(struct mention));
}

static int append(struct buffer *array, const void *item, size_t size)
{
    return buffer_append(array, (struct span){item, size}) ? 0 : -ENOMEM;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* Returns what precedes the first blank or `stop`, and leaves `rest` at the next thing. */
static struct span take_word(struct span *rest, char stop)
{
    struct span word = {rest->data, 0};
    while (word.length < rest->length && !is_blank(word.data[word.length]) &&
           word.data[word.length] != stop)
        word.length++;
    *rest = span_trim(span_skip(*rest, word.length));
    return word;
}

static bool is_name(struct span word)
{
    for (size_t i = 0; i < word.length; i++) {
        char c = ascii_lower(word.data[i]);
        if (!(c >= 'a' && c <= 'z') && c != '_' && !(i > 0 && c >= '0' && c <= '9'))
            return false;
    }
    return !span_equals(word, SPAN("log")) && !span_equals(word, SPAN("resolved")) &&
           !span_equals(word, SPAN("rejected"));
}

static int mention(struct parser *parser, struct span name, uint8_t kinds, bool sets)
{
    if (sets && !is_name(name))
        return fail_at(parser, "bad name ", name, "");
    struct mention added = {.name = name,
                            .line = parser->line,
                            .statement = statement_count(parser),
                            .kinds = kinds,
                            .sets = sets};
    return append(&parser->mentions, &added, sizeof added);
}

static int parse_number(struct parser *parser, struct span word, uint32_t least, uint32_t *number)
{
    uint64_t value;
    if (!span_to_number(word, &value) || value < least || value > INT32_MAX)
        return fail_at(parser, "bad number ", word, "");
    *number = (uint32_t)value;
    return 0;
}

static int parse_event(struct parser *parser, struct span word, struct statement *statement)
{
    statement->on_data = span_equals(word, SPAN("data"));
    if (!statement->on_data && !span_equals(word, SPAN("close")))
        return fail_at(parser, "unknown event ", word, "");
    if (statement->on_data)
        ((struct mention *)(void *)parser->mentions.data)[statement->first_operand].kinds =
            KIND_SOCKET;
    return 0;
}

static int parse_argument(struct parser *parser, const struct argument *argument, struct span *rest,
                          struct statement *statement)
{
    if (argument->type == ARG_TEXT) {
        statement->text = *rest;
        rest->length = 0;
        return 0;
    }
    struct span word = take_word(rest, '\0');
    switch (argument->type) {
    case ARG_MS:
        return parse_number(parser, word, 0, &statement->ms);
    case ARG_TIMES:
        return parse_number(parser, word, 1, &statement->times);
    case ARG_EVENT:
        return parse_event(parser, word, statement);
    default:
        return mention(parser, word, argument->kinds, argument->type == ARG_NEW_NAME);
    }
}

static int parse_arguments(struct parser *parser, struct span rest, struct statement *statement)
{
    const struct syntax *syntax = &syntaxes[statement->verb];
    statement->first_operand = mention_count(parser);
    for (size_t i = 0; i < 2 && syntax->arguments[i].type != ARG_END; i++) {
        const struct argument *argument = &syntax->arguments[i];
        if (rest.length == 0 && !argument->optional)
            return fail_at(parser, "missing argument to ", span_of(syntax->word), "");
        for (bool more = true; more && rest.length > 0; more = argument->repeats) {
            int err = parse_argument(parser, argument, &rest, statement);
            if (err)
                return err;
        }
    }
    statement->operand_count = mention_count(parser) - statement->first_operand;
    return rest.length ? fail_at(parser, "too many arguments to ", span_of(syntax->word), "") : 0;
}

/* Takes "NAME =" off the text and returns the name, if it is there. `log ===` prints a rule. */
static struct span take_target(struct span *text)
{
    struct span rest = *text;
    struct span name = take_word(&rest, '=');
    if (name.length == 0 || !span_starts_with(rest, SPAN("=")) || span_equals(name, SPAN("log")))
        return (struct span){0};
    *text = span_trim(span_skip(rest, 1));
    return name;
}

/* The verb whose block holds the statement. A `repeat` belongs to the block around it. */
static enum verb place_statement(struct parser *parser, struct statement *statement)
{
    statement->owner = parser->open[parser->depth].owner;
    const struct statement *around = statement_at(parser, statement->owner);
    for (; around->verb == VERB_REPEAT; around = statement_at(parser, around->owner))
        statement->loops++;
    if (statement->loops > parser->loops_max)
        parser->loops_max = statement->loops;
    return around->verb;
}

static int parse_statement(struct parser *parser, struct span text)
{
    struct span target = take_target(&text);
    struct statement statement = {
        .source = text, .text = SPAN(""), .line = parser->line, .size = 1};
    struct span word = take_word(&text, '\0');
    while (statement.verb < VERB_COUNT &&
           !span_equals(word, span_of(syntaxes[statement.verb].word)))
        statement.verb++;
    if (statement.verb == VERB_COUNT)
        return fail_at(parser, "unknown verb ", word, "");
    const struct syntax *syntax = &syntaxes[statement.verb];

    int err = 0;
    if (target.data) {
        statement.target = mention_count(parser);
        err = mention(parser, target, syntax->makes, true);
        if (!err && !syntax->makes)
            err = fail_at(parser, "", word, " has no result to name");
    }
    if (!err)
        err = parse_arguments(parser, text, &statement);
    enum verb around = place_statement(parser, &statement);
    if (!err && syntax->inside && !(syntax->inside & VERB_BIT(around)))
        err = fail_at(parser, "", word, " is not allowed here");
    return err ? err : append(&parser->statements, &statement, sizeof statement);
}

static void close_block(struct parser *parser)
{
    uint32_t owner = parser->open[parser->depth].owner;
    statement_at(parser, owner)->size = statement_count(parser) - owner;
}

static int follow_indent(struct parser *parser, struct span indent)
{
    struct span previous = parser->open[parser->depth].indent;
    if (indent.length > previous.length && span_starts_with(indent, previous)) {
        uint32_t owner = statement_count(parser) - 1;
        if (!syntaxes[statement_at(parser, owner)->verb].block)
            return fail(parser, "unexpected indent");
        if (parser->depth == DEPTH_MAX)
            return fail(parser, "nested too deeply");
        parser->depth++;
        parser->open[parser->depth].indent = indent;
        parser->open[parser->depth].owner = owner;
    }
    for (; !span_equals(indent, parser->open[parser->depth].indent); parser->depth--) {
        if (parser->depth == 0)
            return fail(parser, "inconsistent indent");
        close_block(parser);
    }
    return 0;
}

static struct span strip_comment_and_end(struct span line)
{
    for (size_t i = 0; i < line.length; i++)
        if (line.data[i] == '#' && (i == 0 || is_blank(line.data[i - 1])))
            line.length = i;
    while (line.length &&
           (is_blank(line.data[line.length - 1]) || line.data[line.length - 1] == '\r'))
        line.length--;
    return line;
}

/* With CR line ends a file reads as one line, which a comment or a `log` would swallow whole. */
static bool has_lone_cr(struct span line)
{
    span_cut(&line, '\r');
    while (line.length && (is_blank(line.data[0]) || line.data[0] == '\r'))
        line = span_skip(line, 1);
    return line.length > 0;
}

static int parse_line(struct parser *parser, struct span line)
{
    parser->text = SPAN("");
    if (memchr(line.data, '\0', line.length))
        return fail(parser, "NUL byte");
    if (has_lone_cr(line))
        return fail(parser, "a lone CR does not end a line: save with LF or CRLF");
    line = strip_comment_and_end(line);
    if (line.length == 0)
        return 0;
    parser->text = span_trim(line);
    int err = follow_indent(parser, span_between(line.data, parser->text.data));
    return err ? err : parse_statement(parser, parser->text);
}

static int parse_lines(struct parser *parser, struct span source)
{
    struct statement file = {.verb = VERB_LOG, .source = SPAN("")}; /* a verb with no block */
    struct mention none = {0};
    int err = append(&parser->statements, &file, sizeof file);
    if (!err)
        err = append(&parser->mentions, &none, sizeof none);
    struct span rest = utf8_skip_bom(source);
    if (span_starts_with(rest, SPAN("\xff\xfe")) || span_starts_with(rest, SPAN("\xfe\xff")))
        return scenario_fault(parser->error, 1, "this is UTF-16: save it as UTF-8");
    for (parser->line = 1; !err && rest.data; parser->line++)
        err = parse_line(parser, span_cut(&rest, '\n'));
    if (err == -EINVAL)
        explain_if_javascript(parser->text, source, parser->error);
    if (err)
        return err;
    follow_indent(parser, SPAN(""));
    close_block(parser);
    return 0;
}

int program_parse(struct span source, struct program *program, struct scenario_error *error)
{
    *program = (struct program){0};
    if (source.length > SCENARIO_SIZE_MAX)
        return scenario_fault(error, 0, "larger than %d MiB", SCENARIO_SIZE_MAX >> 20);
    struct parser parser = {.error = error};
    int err = -ENOMEM;
    program->source = malloc(source.length + 1);
    if (program->source)
        err =
            parse_lines(&parser, span_between(program->source, put_span(program->source, source)));
    program->statements = (void *)parser.statements.data;
    program->mentions = (void *)parser.mentions.data;
    program->mention_count = mention_count(&parser);
    program->source_length = source.length;
    program->loops_max = parser.loops_max;
    if (!err)
        err = program_link(program, error);
    if (err == -ENOMEM)
        scenario_fault(error, 0, "out of memory");
    if (err)
        program_free(program);
    return err;
}

void program_free(struct program *program)
{
    free(program->source);
    free(program->statements);
    free(program->mentions);
    free(program->names);
    *program = (struct program){0};
}
