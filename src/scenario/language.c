#include "scenario/language.h"

#include "base/list.h"

#include <ctype.h>
#include <stdio.h>

#define NAME_OF(allowed) .type = ARG_NAME, .kinds = (allowed)
#define ANY_PROMISE NAME_OF(KIND_PROMISE | KIND_DEFERRED)
#define PROMISE_BLOCKS                                                                             \
    (VERB_BIT(VERB_THEN) | VERB_BIT(VERB_CATCH) | VERB_BIT(VERB_FINALLY) | VERB_BIT(VERB_ASYNC))
#define NODE_ONLY .lacked_by = MODEL_BIT(MODEL_BROWSER)
#define BROWSER_ONLY .lacked_by = (MODEL_BIT(MODEL_NODE) | MODEL_BIT(MODEL_NODE10))

/* clang-format off */
const struct syntax syntaxes[VERB_COUNT] = {
    [VERB_LOG] = {"log", "log TEXT", "console.log", "Print the rest of the line.",
        .arguments = {{ARG_TEXT, .optional = true}}},
    [VERB_BUSY] = {"busy", "busy MS", "while", "Compute for MS ms, holding up the loop.",
        .arguments = {{.type = ARG_MS}}},
    [VERB_SET_TIMEOUT] = {"setTimeout", "setTimeout MS", "setTimeout",
        "Run the block once, after MS ms.",
        {{.type = ARG_MS}}, .block = true, .makes = KIND_TIMER},
    [VERB_SET_INTERVAL] = {"setInterval", "setInterval MS [TIMES]", "setInterval",
        "Run the block every MS ms, until it is cleared or has run TIMES times.",
        {{.type = ARG_MS}, {ARG_TIMES, .optional = true}}, .block = true, .makes = KIND_TIMER},
    [VERB_SET_IMMEDIATE] = {"setImmediate", "setImmediate", "setImmediate",
        "Run the block in the check phase.",
        .block = true, .makes = KIND_IMMEDIATE, NODE_ONLY},
    [VERB_CLEAR] = {"clear", "clear NAME", "clearTimeout",
        "Cancel a timer, an immediate or an animation frame callback.",
        .arguments = {{NAME_OF(KIND_TIMER | KIND_IMMEDIATE | KIND_FRAME)}}},
    [VERB_UNREF] = {"unref", "unref NAME", ".unref",
        "That timer or immediate no longer keeps the loop alive.",
        {{NAME_OF(KIND_TIMER | KIND_IMMEDIATE)}}, NODE_ONLY},
    [VERB_REFRESH] = {"refresh", "refresh TIMER", ".refresh", "Restart the timer's delay from now.",
        {{NAME_OF(KIND_TIMER)}}, NODE_ONLY},
    [VERB_NEXT_TICK] = {"nextTick", "nextTick", "process.nextTick",
        "Run the block as a tick, ahead of microtasks.",
        .block = true, NODE_ONLY},
    [VERB_QUEUE_MICROTASK] = {"queueMicrotask", "queueMicrotask", "queueMicrotask",
        "Run the block as a microtask.",
        .block = true, .lacked_by = MODEL_BIT(MODEL_NODE10)},
    [VERB_PROMISE] = {"promise", "NAME = promise", "new Promise",
        "Make a pending promise. The names resolved and rejected stand for settled ones.",
        .makes = KIND_DEFERRED},
    [VERB_RESOLVE] = {"resolve", "resolve NAME [P]", "resolve",
        "Fulfil the promise, or make it follow P.",
        .arguments = {{NAME_OF(KIND_DEFERRED)}, {ANY_PROMISE, .optional = true}}},
    [VERB_REJECT] = {"reject", "reject NAME", "reject", "Reject the promise.",
        .arguments = {{NAME_OF(KIND_DEFERRED)}}},
    [VERB_THEN] = {"then", "then P", ".then", "Run the block once promise P is fulfilled.",
        {{ANY_PROMISE}}, .block = true, .makes = KIND_PROMISE},
    [VERB_CATCH] = {"catch", "catch P", ".catch", "Run the block once promise P is rejected.",
        {{ANY_PROMISE}}, .block = true, .makes = KIND_PROMISE},
    [VERB_FINALLY] = {"finally", "finally P", ".finally", "Run the block once P is settled.",
        {{ANY_PROMISE}}, .block = true, .makes = KIND_PROMISE},
    [VERB_ALL] = {"all", "all P...", "Promise.all", "A promise that waits for all of these.",
        {{ANY_PROMISE, .repeats = true}}, .makes = KIND_PROMISE},
    [VERB_RACE] = {"race", "race P...", "Promise.race",
        "A promise that settles as the first of these does.",
        {{ANY_PROMISE, .repeats = true}}, .makes = KIND_PROMISE},
    [VERB_ASYNC] = {"async", "async", "async", "Call the block now, as an async function.",
        .block = true, .makes = KIND_PROMISE},
    [VERB_AWAIT] = {"await", "await P", "await", "In an async block: go on once P is fulfilled.",
        {{ANY_PROMISE}}, .inside = VERB_BIT(VERB_ASYNC)},
    [VERB_RETURN] = {"return", "return P", "return",
        "End a then, catch, finally or async block; its promise follows P.",
        {{ANY_PROMISE}}, .inside = PROMISE_BLOCKS},
    [VERB_THROW] = {"throw", "throw", "throw", "End such a block, and reject its promise.",
        .inside = PROMISE_BLOCKS},
    [VERB_READ_FILE] = {"readFile", "readFile PATH", "fs.readFile",
        "Read a file on the pool, then run the block. __filename is the scenario itself.",
        {{.type = ARG_TEXT}}, .block = true, NODE_ONLY},
    [VERB_QUEUE_WORK] = {"queueWork", "queueWork MS", "crypto.pbkdf2",
        "Occupy a pool thread for MS ms, then run the block.",
        {{.type = ARG_MS}}, .block = true, NODE_ONLY},
    [VERB_CREATE_SERVER] = {"createServer", "createServer [SOCKET]", "net.createServer",
        "Listen on loopback. For each connection, set SOCKET and run the block.",
        {{ARG_NEW_NAME, KIND_SOCKET, .optional = true}}, .block = true, .makes = KIND_SERVER,
        NODE_ONLY},
    [VERB_CONNECT] = {"connect", "connect SERVER", "net.connect",
        "Connect to the server, then run the block.",
        {{NAME_OF(KIND_SERVER)}}, .block = true, .makes = KIND_SOCKET, NODE_ONLY},
    [VERB_ON] = {"on", "on NAME data|close", ".on",
        "Run the block when a socket receives data, or when a socket or server has closed.",
        {{NAME_OF(KIND_SERVER | KIND_SOCKET)}, {.type = ARG_EVENT}}, .block = true, NODE_ONLY},
    [VERB_WRITE] = {"write", "write SOCKET TEXT", ".write", "Send the rest of the line.",
        {{NAME_OF(KIND_SOCKET)}, {.type = ARG_TEXT}}, NODE_ONLY},
    [VERB_DESTROY] = {"destroy", "destroy SOCKET", ".destroy", "Close the socket now.",
        {{NAME_OF(KIND_SOCKET)}}, NODE_ONLY},
    [VERB_CLOSE] = {"close", "close SERVER", ".close", "Stop listening.",
        {{NAME_OF(KIND_SERVER)}}, NODE_ONLY},
    [VERB_REQUEST_FRAME] = {"requestAnimationFrame", "requestAnimationFrame",
        "requestAnimationFrame", "Run the block in the next rendering step.",
        .block = true, .makes = KIND_FRAME, BROWSER_ONLY},
    [VERB_POST_MESSAGE] = {"postMessage", "postMessage", "postMessage",
        "Post a message to the page itself. The block handles it, as a task.",
        .block = true, BROWSER_ONLY},
    [VERB_FUNCTION] = {"function", "function NAME [TIMES]", "function",
        "Name the block. After TIMES calls it does nothing, which ends a recursion.",
        {{.type = ARG_NEW_NAME, .kinds = KIND_FUNCTION}, {ARG_TIMES, .optional = true}},
        .block = true},
    [VERB_CALL] = {"call", "call NAME", NULL, "Run that function now.",
        .arguments = {{NAME_OF(KIND_FUNCTION)}}},
    [VERB_REPEAT] = {"repeat", "repeat TIMES", "for", "Run the block TIMES times, now.",
        {{.type = ARG_TIMES}}, .block = true},
};
/* clang-format on */

const char *const model_names[MODEL_COUNT] = {"node", "node10", "browser"};
const char *const model_titles[MODEL_COUNT] = {"Node 11 and later", "Node 10", "Browser"};

bool model_parse(struct span name, enum model *model)
{
    for (*model = 0; *model < MODEL_COUNT; ++*model)
        if (span_equals(name, span_of(model_names[*model])))
            return true;
    return false;
}

static const char *advice_for(enum verb verb)
{
    if (verb == VERB_QUEUE_MICROTASK)
        return "write 'then resolved'";
    return syntaxes[verb].lacked_by & MODEL_BIT(MODEL_NODE) ? "only the browser model has it"
                                                            : "only Node has it";
}

int program_check_model(const struct program *program, enum model model,
                        struct scenario_error *error)
{
    const struct statement *end = program->statements + program->statements->size;
    for (const struct statement *each = program->statements + 1; each < end; each++)
        if (syntaxes[each->verb].lacked_by & MODEL_BIT(model))
            return scenario_fault(error, each->line, "the %s model has no '%s': %s",
                                  model_names[model], syntaxes[each->verb].word,
                                  advice_for(each->verb));
    return 0;
}

static bool looks_like_javascript(struct span line)
{
    static const char *const starts[] = {"//",   "/*",      "const ", "let ",
                                         "var ", "import ", "'",      "\""};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (span_starts_with(line, span_of(starts[i])))
            return true;
    if (line.length == 0 || span_starts_with(line, SPAN("log ")))
        return false;
    return memchr(line.data, '(', line.length) || strchr(";{}", line.data[line.length - 1]);
}

/* As a whole word, and not as a member of something else. */
static bool mentions(struct span source, struct span word)
{
    const char *end = source.data + source.length;
    for (const char *at = source.data;
         (at = memmem(at, (size_t)(end - at), word.data, word.length)); at++) {
        bool starts = word.data[0] == '.' || at == source.data ||
                      (!isalnum((unsigned char)at[-1]) && at[-1] != '.');
        if (starts && (at + word.length == end || !isalnum((unsigned char)at[word.length])))
            return true;
    }
    return false;
}

void explain_if_javascript(struct span line, struct span source, struct scenario_error *error)
{
    if (!looks_like_javascript(line))
        return;
    scenario_fault(error, error->line,
                   "this is JavaScript; a scenario has one verb a line, and indents each callback");
    error->is_javascript = true;
    for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
        const struct syntax *syntax = &syntaxes[verb];
        if (!syntax->javascript || !mentions(source, span_of(syntax->javascript)))
            continue;
        char part[96];
        snprintf(part, sizeof part, "%s'%s'",
                 error->matching_verbs ? ", " : ". Matching verbs: ", syntax->usage);
        size_t length = strlen(error->text);
        if (length + strlen(part) < sizeof error->text)
            *put_span(error->text + length, span_of(part)) = '\0';
        error->matching_verbs |= VERB_BIT(verb);
    }
}
