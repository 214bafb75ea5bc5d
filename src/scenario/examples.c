#include "scenario/examples.h"

#include "base/format.h"
#include "scenario/language.h"
#include "scenario/transcript.h"

static bool model_has_place(enum model model, enum place place)
{
    if (place == IN_TIMERS || place == IN_MICROTASKS)
        return true;
    return (model == MODEL_BROWSER) == (place == IN_TASKS || place == IN_FRAMES);
}

static void write_model(struct buffer *out, enum model model)
{
    format_string(out, "{\"name\":", model_names[model]);
    format_string(out, ",\"title\":", model_titles[model]);
    format_text(out, ",\"queues\":[");
    for (size_t place = 0, written = 0; place < PLACE_COUNT; place++)
        if (model_has_place(model, (enum place)place))
            format_string(out, written++ ? "," : "", place_names[place]);
    format_text(out, "]}");
}

static void write_verb(struct buffer *out, const struct syntax *syntax)
{
    format_string(out, "{\"verb\":", syntax->word);
    format_string(out, ",\"usage\":", syntax->usage);
    format_flag(out, ",\"block\":", syntax->block);
    format_string(out, ",\"help\":", syntax->help);
    format_string(out, ",\"javascript\":", syntax->javascript);
    format_text(out, ",\"models\":[");
    for (size_t model = 0, written = 0; model < MODEL_COUNT; model++)
        if (!(syntax->lacked_by & MODEL_BIT(model)))
            format_string(out, written++ ? "," : "", model_names[model]);
    format_text(out, "]}");
}

static void write_example(struct buffer *out, const struct example *example)
{
    struct span rest = span_of(example->text);
    struct span title = span_skip(span_cut(&rest, '\n'), SPAN("# ").length);
    struct span second = span_cut(&rest, '\n');
    bool has_model = span_starts_with(second, SPAN("# Model: "));
    format_string(out, "{\"name\":", example->name);
    format_json_text(out, ",\"title\":", title);
    format_json_text(out, ",\"model\":",
                     has_model ? span_skip(second, SPAN("# Model: ").length)
                               : span_of(model_names[MODEL_NODE]));
    format_json_text(out, ",\"text\":", span_of(example->text));
    format_text(out, "}");
}

void examples_write(struct buffer *out)
{
    for (enum model model = 0; model < MODEL_COUNT; model++) {
        format_text(out, model ? "," : ",\"models\":[");
        write_model(out, model);
    }
    for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
        format_text(out, verb ? "," : "],\"verbs\":[");
        write_verb(out, &syntaxes[verb]);
    }
    for (size_t i = 0; scenario_examples[i].name; i++) {
        format_text(out, i ? "," : "],\"examples\":[");
        write_example(out, &scenario_examples[i]);
    }
    format_text(out, "]");
}
