/* The input is a config file. As other editors would save it, it must mean the same. */
#include "daemon/config/config.h"
#include "fuzz.h"

#include <errno.h>

#define PATH "/etc/phased/phased.conf"

static struct config *parse(struct span text, struct error *error)
{
    struct list no_flags;
    list_init(&no_flags);
    struct config *config = NULL;
    *error = (struct error){0};
    int err = config_parse(text, PATH, &no_flags, &config, error);
    require(err == 0 ? config != NULL : err == -EINVAL && !config);
    require(err == 0 || span_starts_with(span_of(error->text), SPAN(PATH ":")));
    return config;
}

static void check_values(const struct config *config)
{
    require(config->endpoint_count <= ENDPOINTS_MAX && config->chain_count == config->key_count);
    for (size_t i = 0; i < config->chain_count; i++)
        require(*config->certificates[i].chain_file && *config->certificates[i].key_file);
    for (size_t i = 0; i < config->endpoint_count; i++) {
        const struct endpoint *endpoint = &config->endpoints[i];
        require(endpoint->kind != ENDPOINT_HTTPS || config->chain_count > 0);
        require(endpoint->address.length > 0);
    }
    for (const struct setting *each = settings; each < settings + setting_count; each++) {
        if (each->most == 0)
            continue;
        uint64_t value;
        memcpy(&value, (const char *)config + each->offset, sizeof value);
        bool is_auto = value == 0 && span_equals(span_of(each->fallback), SPAN("auto"));
        require(is_auto || (value >= each->least && value <= each->most));
    }
}

static void check_same(const struct config *a, const struct config *b)
{
    const struct list *other = b->assignments.next;
    list_each (node, &a->assignments) {
        require(other != &b->assignments);
        require(assignment_of(node)->setting == assignment_of(other)->setting);
        require(strcmp(assignment_of(node)->value, assignment_of(other)->value) == 0);
        other = other->next;
    }
    require(other == &b->assignments);
    for (size_t i = 0; i < setting_count; i++)
        require(!config_differs(a, b, &settings[i]));
}

void fuzz(struct span input)
{
    struct span text = stretch(input, 2 * CONFIG_LINE_MAX);
    struct error error;
    struct config *config = parse(text, &error);
    if (config)
        check_values(config);
    struct buffer resaved = {0};
    if (resave(text, SPAN("\t"), &resaved)) {
        struct error other_error;
        struct config *other = parse(buffer_span(&resaved), &other_error);
        require(!config == !other);
        if (config && other)
            check_same(config, other);
        else
            require(strcmp(error.text, other_error.text) == 0);
        config_free(other);
    }
    buffer_free(&resaved);
    config_free(config);
    release(text);
}
