/* Each verb is one pattern of JavaScript. The few that need more get a helper function, printed
 * after the program, where it does not hide the story. It all runs on Node 10 too, and uses only
 * what a browser has unless the scenario's verbs are Node's own. */
#include "scenario/javascript.h"

#include "base/encoding.h"
#include "base/list.h"
#include "scenario/language.h"

#include <errno.h>
#include <inttypes.h>

/* In a pattern, $1 and $2 are operands and $* is all of them, $m is MS, $n is TIMES, $t is TEXT,
 * $p is PATH, and $b is the block, in braces. */
static const char *const patterns[VERB_COUNT] = {
    [VERB_LOG] = "console.log($t)",
    [VERB_BUSY] = "busy($m)",
    [VERB_SET_TIMEOUT] = "setTimeout(() => $b, $m)",
    [VERB_SET_INTERVAL] = "setInterval(() => $b, $m)",
    [VERB_SET_IMMEDIATE] = "setImmediate(() => $b)",
    [VERB_CLEAR] = "clearTimeout($1)",
    [VERB_UNREF] = "$1.unref()",
    [VERB_REFRESH] = "$1.refresh()",
    [VERB_NEXT_TICK] = "process.nextTick(() => $b)",
    [VERB_QUEUE_MICROTASK] = "queueMicrotask(() => $b)",
    [VERB_PROMISE] = "deferred()",
    [VERB_RESOLVE] = "$1.resolve($2)",
    [VERB_REJECT] = "$1.reject(new Error('rejected'))",
    [VERB_THEN] = "$1.then(() => $b)",
    [VERB_CATCH] = "$1.catch(() => $b)",
    [VERB_FINALLY] = "$1.finally(() => $b)",
    [VERB_ALL] = "Promise.all([$*])",
    [VERB_RACE] = "Promise.race([$*])",
    [VERB_ASYNC] = "(async () => $b)()",
    [VERB_AWAIT] = "await $1",
    [VERB_RETURN] = "return $1",
    [VERB_THROW] = "throw new Error('thrown')",
    [VERB_READ_FILE] = "fs.readFile($p, () => $b)",
    [VERB_QUEUE_WORK] = "queueWork($m, () => $b)",
    [VERB_CREATE_SERVER] = "onLoopback(net.createServer((socket) => $b))",
    [VERB_CONNECT] = "flowing(net.connect($1.address().port, '127.0.0.1', () => $b))",
    [VERB_ON] = "$1.on('close', () => $b)",
    [VERB_WRITE] = "$1.write($t)",
    [VERB_DESTROY] = "$1.destroy()",
    [VERB_CLOSE] = "$1.close()",
    [VERB_REQUEST_FRAME] = "requestAnimationFrame(() => $b)",
    [VERB_POST_MESSAGE] = "post(() => $b)",
    [VERB_FUNCTION] = "function $1() $b",
    [VERB_CALL] = "$1()",
    [VERB_REPEAT] = "for (let i = 0; i < $n; i++) $b",
};

/* Bits beyond the verbs', for what only some uses of a verb need. */
#define COUNTED_INTERVAL VERB_BIT(VERB_COUNT)
#define SOCKETS (VERB_BIT(VERB_CREATE_SERVER) | VERB_BIT(VERB_CONNECT))

static const struct helper {
    uint64_t needed_by;
    const char *before, *after;
} helpers[] = {
    {VERB_BIT(VERB_READ_FILE), "const fs = require('fs');", NULL},
    {SOCKETS, "const net = require('net');",
     "// Keeps the socket reading, and lets an error just close it.\n"
     "function flowing(socket) {\n"
     "  return socket.on('error', () => {}).setNoDelay().resume();\n"
     "}"},
    {VERB_BIT(VERB_CREATE_SERVER), NULL,
     "// Like listen(0, '127.0.0.1'), which would pick its port only a tick later.\n"
     "function onLoopback(server) {\n"
     "  server._listen2('127.0.0.1', 0, 4);\n"
     "  return server;\n"
     "}"},
    {VERB_BIT(VERB_QUEUE_WORK),
     "const crypto = require('crypto');\n"
     "const roundsPerMs = measureRounds();",
     "// Node cannot just sleep on its thread pool, so this derives a key for about that long.\n"
     "function queueWork(ms, callback) {\n"
     "  const rounds = Math.min(1 + Math.ceil(ms * roundsPerMs), 2 ** 31 - 1);\n"
     "  crypto.pbkdf2('', '', rounds, 32, 'sha256', callback);\n"
     "}\n"
     "\n"
     "function measureRounds() {\n"
     "  let fastest = Infinity;\n"
     "  for (let i = 0; i < 10; i++) {\n"
     "    const start = process.hrtime.bigint();\n"
     "    crypto.pbkdf2Sync('', '', 2000, 32, 'sha256');\n"
     "    fastest = Math.min(fastest, Number(process.hrtime.bigint() - start) / 1e6);\n"
     "  }\n"
     "  return 2200 / fastest;\n"
     "}"},
    {VERB_BIT(VERB_POST_MESSAGE),
     "const handlers = [];\n"
     "window.addEventListener('message', () => handlers.shift()());",
     "function post(handler) {\n"
     "  handlers.push(handler);\n"
     "  window.postMessage(null, '*');\n"
     "}"},
    {VERB_BIT(VERB_BUSY), NULL,
     "function busy(ms) {\n"
     "  const end = Date.now() + ms;\n"
     "  while (Date.now() <= end);\n"
     "}"},
    {VERB_BIT(VERB_PROMISE), NULL,
     "// A pending promise that carries its own resolve and reject.\n"
     "function deferred() {\n"
     "  let settlers;\n"
     "  const promise = new Promise((resolve, reject) => { settlers = { resolve, reject }; });\n"
     "  return Object.assign(promise, settlers);\n"
     "}"},
    {COUNTED_INTERVAL, NULL,
     "function setCountedInterval(callback, ms, times) {\n"
     "  const timer = setInterval(() => {\n"
     "    callback();\n"
     "    if (--times === 0) clearInterval(timer);\n"
     "  }, ms);\n"
     "  return timer;\n"
     "}"},
};

/* JavaScript's own words, the globals that a script may not declare, and the names used here. */
static const char taken_names[] =
    " arguments async await break case catch class const continue debugger default delete do else"
    " enum eval export extends false finally for function if implements import in instanceof"
    " interface let new null package private protected public return static super switch this throw"
    " true try typeof undefined var void while with yield NaN Infinity Date Error Math Number"
    " Object Promise console process require module exports __filename __dirname window document"
    " location top name status length self parent origin event closed history setTimeout"
    " setInterval setImmediate clearTimeout clearInterval clearImmediate queueMicrotask"
    " requestAnimationFrame cancelAnimationFrame postMessage addEventListener fs net crypto flowing"
    " queueWork roundsPerMs measureRounds handlers post busy deferred setCountedInterval socket i"
    " calls onLoopback __proto__ ";

struct writer {
    const struct program *program;
    const char *directory;
    javascript_fn *take;
    void *arg;
    struct buffer line;
    int depth;
    bool wrote_any, wants_gap;
};

static void put(struct writer *writer, const char *text)
{
    buffer_append(&writer->line, span_of(text));
}

static void begin_line(struct writer *writer)
{
    if (writer->wants_gap && writer->wrote_any)
        writer->take(SPAN(""), 0, writer->arg);
    writer->wants_gap = false;
    buffer_printf(&writer->line, "%*s", 2 * writer->depth, "");
}

static void end_line(struct writer *writer, uint32_t line)
{
    if (!writer->line.failed)
        writer->take(buffer_span(&writer->line), line, writer->arg);
    writer->line.length = 0;
    writer->wrote_any = true;
}

static void write_lines(struct writer *writer, const char *text)
{
    for (struct span rest = span_of(text); rest.length;) {
        begin_line(writer);
        buffer_append(&writer->line, span_cut(&rest, '\n'));
        end_line(writer, 0);
    }
}

/* A scenario's names have no $, so one that gains it meets no other. */
static void put_name(struct writer *writer, struct span name)
{
    buffer_append(&writer->line, name);
    for (struct span rest = span_of(taken_names); rest.length;)
        if (span_equals(name, span_cut(&rest, ' ')))
            put(writer, "$");
}

static void put_operand(struct writer *writer, const struct statement *statement, uint32_t index)
{
    const struct mention *mention = &writer->program->mentions[statement->first_operand + index];
    if (mention->variable == VARIABLE_RESOLVED)
        put(writer, "Promise.resolve()");
    else if (mention->variable == VARIABLE_REJECTED)
        put(writer, "Promise.reject(new Error('rejected'))");
    else
        put_name(writer, mention->name);
}

static void put_escaped(struct writer *writer, struct span text)
{
    while (text.length) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);
        bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
        if (length == 0 || is_control || code == 0x2028 || code == 0x2029)
            buffer_printf(&writer->line, "\\u%04" PRIx32, length ? code : 0xfffd);
        else
            buffer_printf(&writer->line, "%s%.*s", code == '\'' || code == '\\' ? "\\" : "",
                          (int)length, text.data);
        text = span_skip(text, length ? length : 1);
    }
}

static void put_string(struct writer *writer, const char *directory, struct span text)
{
    put(writer, "'");
    if (directory) {
        put_escaped(writer, span_of(directory));
        put(writer, "/");
    }
    put_escaped(writer, text);
    put(writer, "'");
}

static void put_path(struct writer *writer, struct span path)
{
    if (span_equals(path, OWN_SOURCE))
        buffer_append(&writer->line, path);
    else
        put_string(writer, path.data[0] == '/' ? NULL : writer->directory, path);
}

/* A name that one top-level statement sets can be declared there. Any other is a global. */
static bool is_constant(const struct program *program, const struct name *name)
{
    const struct statement *setter = &program->statements[name->set_by];
    return !name->set_again && setter->owner == 0 && setter->target &&
           name == &program->names[program->mentions[setter->target].variable];
}

static void write_statement(struct writer *writer, const struct statement *statement);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the parser lets blocks nest */
static void write_block(struct writer *writer, const struct statement *owner)
{
    for (const struct statement *each = owner + 1; each < owner + owner->size; each += each->size)
        if (each->verb != VERB_FUNCTION || each->owner == 0)
            write_statement(writer, each);
}

static void write_preamble(struct writer *writer, const struct statement *statement)
{
    begin_line(writer);
    if (statement->verb == VERB_FUNCTION) {
        put(writer, "if (++calls.");
        put_operand(writer, statement, 0);
        buffer_printf(&writer->line, " > %" PRIu32 ") return;", statement->times);
    } else {
        if (statement->operand_count > 0) {
            put_operand(writer, statement, 0);
            put(writer, " = ");
        }
        put(writer, "flowing(socket);");
    }
    end_line(writer, statement->line);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void put_block(struct writer *writer, const struct statement *statement)
{
    bool has_preamble = statement->verb == VERB_CREATE_SERVER ||
                        (statement->verb == VERB_FUNCTION && statement->times);
    put(writer, "{");
    if (statement->size > 1 || has_preamble) {
        end_line(writer, statement->line);
        writer->depth++;
        if (has_preamble)
            write_preamble(writer, statement);
        write_block(writer, statement);
        writer->depth--;
        begin_line(writer);
    }
    put(writer, "}");
}

static const char *pattern_of(const struct program *program, const struct statement *statement)
{
    if (statement->verb == VERB_SET_INTERVAL && statement->times)
        return "setCountedInterval(() => $b, $m, $n)";
    if (statement->verb == VERB_ON && statement->on_data)
        return "$1.on('data', () => $b)";
    if (statement->verb == VERB_CLEAR) {
        const struct name *name = operand_name(program, statement, 0);
        if (name->kind != KIND_TIMER)
            return name->kind == KIND_FRAME ? "cancelAnimationFrame($1)" : "clearImmediate($1)";
        if (program->statements[name->set_by].verb == VERB_SET_INTERVAL)
            return "clearInterval($1)";
    }
    return patterns[statement->verb];
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void put_placeholder(struct writer *writer, const struct statement *statement, char which)
{
    switch (which) {
    case 'b':
        put_block(writer, statement);
        break;
    case 'm':
    case 'n':
        buffer_printf(&writer->line, "%" PRIu32, which == 'm' ? statement->ms : statement->times);
        break;
    case 't':
        put_string(writer, NULL, statement->text);
        break;
    case 'p':
        put_path(writer, statement->text);
        break;
    case '*':
        for (uint32_t i = 0; i < statement->operand_count; i++) {
            put(writer, i ? ", " : "");
            put_operand(writer, statement, i);
        }
        break;
    default:
        if ((uint32_t)(which - '1') < statement->operand_count)
            put_operand(writer, statement, (uint32_t)(which - '1'));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void write_statement(struct writer *writer, const struct statement *statement)
{
    const struct program *program = writer->program;
    bool is_function = statement->verb == VERB_FUNCTION;
    writer->wants_gap |= is_function;
    begin_line(writer);
    if (statement->target) {
        const struct name *name = &program->names[program->mentions[statement->target].variable];
        put(writer, is_constant(program, name) ? "const " : "");
        put_name(writer, name->text);
        put(writer, " = ");
    }
    for (const char *at = pattern_of(program, statement); *at; at++) {
        if (*at == '$')
            put_placeholder(writer, statement, *++at);
        else
            buffer_append(&writer->line, (struct span){at, 1});
    }
    put(writer, is_function || statement->verb == VERB_REPEAT ? "" : ";");
    end_line(writer, statement->line);
    writer->wants_gap = is_function;
}

/* One line of `opening`, the names that `wanted` picks, each with `suffix`, and `closing`. */
static void declare(struct writer *writer,
                    bool (*wanted)(const struct program *, const struct name *),
                    const char *opening, const char *suffix, const char *closing)
{
    const struct program *program = writer->program;
    size_t count = 0;
    for (size_t i = 1; i < program->mention_count; i++) {
        const struct mention *mention = &program->mentions[i];
        const struct name *name = &program->names[mention->variable];
        if (!mention->sets || mention->name.data != name->text.data || !wanted(program, name))
            continue;
        put(writer, count++ ? ", " : opening);
        put_name(writer, name->text);
        put(writer, suffix);
    }
    if (count) {
        put(writer, closing);
        end_line(writer, 0);
    }
}

static bool is_global(const struct program *program, const struct name *name)
{
    return name->kind != KIND_FUNCTION && !is_constant(program, name);
}

static bool is_counted(const struct program *program, const struct name *name)
{
    return name->kind == KIND_FUNCTION && program->statements[name->set_by].times;
}

int javascript_write(const struct program *program, const char *directory, javascript_fn *take,
                     void *arg)
{
    struct writer writer = {.program = program, .directory = directory, .take = take, .arg = arg};
    const struct statement *end = program->statements + program->statements->size;
    uint64_t used = 0;
    for (const struct statement *each = program->statements + 1; each < end; each++)
        used |= each->verb == VERB_SET_INTERVAL && each->times ? COUNTED_INTERVAL
                                                               : VERB_BIT(each->verb);
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        if (used & helpers[i].needed_by)
            write_lines(&writer, helpers[i].before);
    declare(&writer, is_global, "let ", "", ";");
    declare(&writer, is_counted, "const calls = { ", ": 0", " };");
    writer.wants_gap = true;
    write_block(&writer, program->statements);
    /* A function can be called from anywhere, so one inside a block moves out of it. */
    for (const struct statement *each = program->statements + 1; each < end; each++)
        if (each->verb == VERB_FUNCTION && each->owner != 0)
            write_statement(&writer, each);
    for (size_t i = 0; i < COUNT_OF(helpers); i++) {
        writer.wants_gap = true;
        if (used & helpers[i].needed_by)
            write_lines(&writer, helpers[i].after);
    }
    int err = writer.line.failed ? -ENOMEM : 0;
    buffer_free(&writer.line);
    return err;
}
