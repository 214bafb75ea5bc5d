#include "daemon/config/config.h"

#include "base/whole_file.h"
#include "daemon/config/config_file.h"
#include "files/site/words.h"

#include <errno.h>
#include <stdlib.h>

/* Inheritance multiplies, so a small file could otherwise ask for any amount of memory. */
enum { SITE_SETTINGS_MAX = 1000, SITE_BYTES_MAX = 32 << 20, SITE_SETTING_BYTES = 128 };

/* A run of assignments: the top of the file with the flags, or what follows one heading. */
struct section {
    const struct list *first, *end;
};

struct building {
    struct config *config;
    struct section top;
    struct error *error;
    size_t site_bytes;
};

static struct section section_from(const struct config *config, const struct list *first)
{
    const struct list *end = first;
    while (end != &config->assignments && assignment_of(end)->setting)
        end = end->next;
    return (struct section){first, end};
}

static const struct assignment *find_in(struct section section, const struct setting *setting)
{
    for (const struct list *node = section.first; node != section.end; node = node->next)
        if (assignment_of(node)->setting == setting)
            return assignment_of(node);
    return NULL;
}

static const struct setting *named(const char *name)
{
    struct error unused;
    return setting_find(span_of(name), "", &unused);
}

/* Puts the assignment's place in front of `cause`. */
static int fail_at(const struct building *building, const struct assignment *at, int code,
                   const char *cause)
{
    const char *name = at->setting ? at->setting->name : "site";
    if (!at->place.file)
        return error_set(building->error, code, "--%s: %s", name, cause);
    return error_set(building->error, code, "%s:%u: %s: %s", at->place.file, at->place.line, name,
                     cause);
}

static int apply(const struct building *building, const struct assignment *assignment)
{
    if (!*assignment->value)
        return fail_at(building, assignment, -EINVAL, "the value is missing");
    struct error cause;
    const struct setting *setting = assignment->setting;
    int err = setting->parse(setting, assignment->value, building->config, &cause);
    return err ? fail_at(building, assignment, err, cause.text) : 0;
}

/* The flags take the place of what the top of the file says about the same settings. */
static int merge_flags(struct config *config, const struct list *flags, struct error *error)
{
    struct section given = {flags->next, flags};
    struct list overruled;
    list_init(&overruled);
    struct list *end = config->assignments.next;
    while (end != &config->assignments && assignment_of(end)->setting) {
        struct list *node = end;
        end = end->next;
        if (find_in(given, assignment_of(node)->setting)) {
            list_remove(node);
            list_append(&overruled, node);
        }
    }
    assignments_free(&overruled);
    int err = 0;
    for (const struct list *node = flags->next; !err && node != flags; node = node->next) {
        const struct assignment *flag = assignment_of(node);
        bool superseded = !(flag->setting->flags & SETTING_REPEATS) &&
                          find_in((struct section){node->next, flags}, flag->setting);
        if (!superseded)
            err = assignment_add(end, flag->setting, flag->place, span_of(flag->value), error);
    }
    return err;
}

static int check_place(const struct building *building, struct section section,
                       const struct assignment *assignment)
{
    unsigned flags = assignment->setting->flags;
    if (section.first != building->top.first && !(flags & SETTING_IN_SITE))
        return fail_at(building, assignment, -EINVAL,
                       "it applies to the whole server: move it above the first [site]");
    const struct assignment *first =
        flags & SETTING_REPEATS ? assignment : find_in(section, assignment->setting);
    if (first == assignment)
        return 0;
    struct error cause;
    bool elsewhere = first->place.file != assignment->place.file;
    error_set(&cause, 0, "already set on line %u%s%s", first->place.line, elsewhere ? " of " : "",
              elsewhere ? first->place.file : "");
    return fail_at(building, assignment, -EINVAL, cause.text);
}

static int apply_server_settings(const struct building *building, struct section section)
{
    int err = 0;
    for (const struct list *node = section.first; !err && node != section.end; node = node->next) {
        const struct assignment *assignment = assignment_of(node);
        err = check_place(building, section, assignment);
        if (!err && !(assignment->setting->flags & SETTING_PER_SITE))
            err = apply(building, assignment);
    }
    const struct config *config = building->config;
    if (err || config->chain_count == config->key_count)
        return err;
    bool lacks_key = config->chain_count > config->key_count;
    return fail_at(building, find_in(section, named(lacks_key ? "tls-cert" : "tls-key")), -EINVAL,
                   lacks_key ? "each one needs a tls-key" : "each one needs a tls-cert");
}

static int apply_defaults(const struct building *building)
{
    struct config *config = building->config;
    bool has_tls = find_in(building->top, named("listen-tls"));
    size_t chosen = config->endpoint_count;
    int err = 0;
    for (const struct setting *each = settings; !err && each < settings + setting_count; each++) {
        bool wanted = each->fallback && !(each->flags & SETTING_PER_SITE) &&
                      !find_in(building->top, each) && !(has_tls && each == named("listen"));
        struct error cause;
        if (wanted && (err = each->parse(each, each->fallback, config, &cause)))
            error_set(building->error, err, "%s, by default: %s", each->name, cause.text);
    }
    for (size_t i = chosen; i < config->endpoint_count; i++)
        config->endpoints[i].implied = true;
    return err;
}

static bool replaced_in(struct section own, const struct assignment *inherited)
{
    for (const struct list *node = own.first; node != own.end; node = node->next)
        if (assignment_replaces(assignment_of(node), inherited))
            return true;
    return false;
}

static int apply_to_site(struct building *building, const struct assignment *assignment,
                         bool replaced)
{
    building->site_bytes += SITE_SETTING_BYTES + strlen(assignment->value);
    if (building->site_bytes > SITE_BYTES_MAX)
        return fail_at(building, assignment, -EINVAL,
                       "the sites, with what each inherits, come to more than 32 MiB");
    return replaced ? 0 : apply(building, assignment);
}

/* All but the redirects. Leaves out the settings that `own` replaces. */
static int apply_site_settings(struct building *building, struct section section,
                               struct section own)
{
    const struct setting *root = named("root");
    int err = 0;
    size_t count = 0;
    for (const struct list *node = section.first; !err && node != section.end; node = node->next) {
        const struct assignment *each = assignment_of(node);
        if ((each->setting->flags & (SETTING_PER_SITE | SETTING_FIRST_WINS)) != SETTING_PER_SITE)
            continue;
        if (++count > SITE_SETTINGS_MAX)
            return fail_at(building, each, -EINVAL,
                           "a site has more than 1000 settings besides its redirects");
        bool is_default_root = own.first && each->setting == root; /* that site's alone */
        err = apply_to_site(building, each, is_default_root || replaced_in(own, each));
    }
    return err;
}

/* `ended` is set at an "off", and keeps a site from inheriting any. */
static int apply_redirects(struct building *building, struct section section, bool *ended)
{
    bool replaced = *ended;
    int err = 0;
    for (const struct list *node = section.first; !err && node != section.end; node = node->next) {
        const struct assignment *each = assignment_of(node);
        if (each->setting->flags & SETTING_FIRST_WINS) {
            *ended |= is_off(span_of(each->value));
            err = apply_to_site(building, each, replaced);
        }
    }
    return err;
}

static int add_site(struct building *building, struct section own)
{
    struct config *config = building->config;
    if (!config->sites && !(config->sites = sites_new()))
        return error_set(building->error, -ENOMEM, "out of memory");
    bool ended = false;
    int err = sites_add(config->sites, &config->site, building->error);
    if (err || (err = apply_site_settings(building, building->top, own)) ||
        (err = apply_site_settings(building, own, (struct section){0})) ||
        (err = apply_redirects(building, own, &ended)))
        return err;
    return apply_redirects(building, building->top, &ended);
}

static bool serves_without_root(struct section section)
{
    return find_in(section, named("redirect")) || find_in(section, named("alias"));
}

static int add_hosts(const struct building *building, const struct assignment *heading)
{
    char *names = strdup(heading->value);
    if (!names)
        return error_set(building->error, -ENOMEM, "out of memory");
    struct error cause;
    int err = 0;
    char *rest = names;
    for (const char *host; !err && (host = strtok_r(rest, " \t,", &rest));)
        err = site_add_host(building->config->site, host, &cause);
    free(names);
    return err ? fail_at(building, heading, err, cause.text) : 0;
}

static int add_named_site(struct building *building, const struct assignment *heading,
                          struct section own)
{
    int err = apply_server_settings(building, own);
    if (!err && !find_in(own, named("root")) && !serves_without_root(own))
        err = fail_at(building, heading, -EINVAL, "it needs a root, a redirect or an alias");
    if (!err)
        err = add_site(building, own);
    return err ? err : add_hosts(building, heading);
}

static int check_nothing_needs_a_root(const struct building *building)
{
    for (const struct list *node = building->top.first; node != building->top.end;
         node = node->next)
        if (assignment_of(node)->setting->flags & SETTING_PER_SITE)
            return fail_at(building, assignment_of(node), -EINVAL, "it needs a root to apply to");
    return 0;
}

static void choose_https_port(const struct config *config)
{
    for (size_t i = config->endpoint_count; i-- > 0;) {
        const struct endpoint *endpoint = &config->endpoints[i];
        if (endpoint->kind == ENDPOINT_HTTPS && address_port(&endpoint->address))
            sites_set_https_port(config->sites, address_port(&endpoint->address));
    }
}

static int build(struct config *config, struct error *error)
{
    const struct list *all = &config->assignments;
    struct building building = {config, section_from(config, all->next), error, 0};
    int err = apply_server_settings(&building, building.top);
    if (!err)
        err = apply_defaults(&building);
    bool has_headings = building.top.end != all;
    if (!err && (find_in(building.top, named("root")) ||
                 (!has_headings && serves_without_root(building.top))))
        err = add_site(&building, (struct section){0});
    for (const struct list *heading = building.top.end; !err && heading != all;) {
        struct section own = section_from(config, heading->next);
        err = add_named_site(&building, assignment_of(heading), own);
        heading = own.end;
    }
    if (!err && !config->sites)
        err = check_nothing_needs_a_root(&building);
    if (!err && config->sites)
        choose_https_port(config);
    const struct assignment *tls = find_in(building.top, named("listen-tls"));
    if (!err && tls && !config->chain_count)
        err = fail_at(&building, tls, -EINVAL, "it needs tls-cert and tls-key");
    return err;
}

static int parse(struct span text, const char *path, bool may_include, const struct list *flags,
                 struct config **config, struct error *error)
{
    struct config *made = calloc(1, sizeof *made);
    if (!made)
        return error_set(error, -ENOMEM, "out of memory");
    list_init(&made->assignments);
    list_init(&made->files);
    int err = path ? config_file_parse(made, text, path, may_include, error) : 0;
    if (!err)
        err = merge_flags(made, flags, error);
    if (!err)
        err = build(made, error);
    if (err)
        config_free(made);
    else
        *config = made;
    return err;
}

static int refuse_size(const char *path, struct error *error)
{
    return error_set(error, -EINVAL, "%s is larger than %d MiB", path, CONFIG_SIZE_MAX >> 20);
}

int config_parse(struct span text, const char *path, const struct list *flags,
                 struct config **config, struct error *error)
{
    return text.length > CONFIG_SIZE_MAX ? refuse_size(path, error)
                                         : parse(text, path, false, flags, config, error);
}

int config_load(const char *path, const struct list *flags, struct config **config,
                struct error *error)
{
    struct buffer text = {0};
    int err = path ? read_whole_file(path, CONFIG_SIZE_MAX, &text) : 0;
    if (err == -EFBIG)
        err = refuse_size(path, error);
    else if (err)
        error_set(error, err, "cannot read the config %s: %s", path, strerror(-err));
    else
        err = parse(buffer_span(&text), path, true, flags, config, error);
    buffer_free(&text);
    return err;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    assignments_free(&config->assignments);
    assignments_free(&config->files);
    sites_drop(config->sites);
    free(config->certificates);
    free(config->trusted_proxies.all);
    free(config);
}

/* Returns the setting's next value in `rest`, or NULL. */
static const char *next_value(struct section *rest, const struct setting *setting)
{
    const struct assignment *found = find_in(*rest, setting);
    if (found)
        rest->first = found->node.next;
    return found ? found->value : NULL;
}

bool config_differs(const struct config *a, const struct config *b, const struct setting *setting)
{
    struct section rest_a = section_from(a, a->assignments.next);
    struct section rest_b = section_from(b, b->assignments.next);
    for (const char *fallback = setting->fallback;; fallback = NULL) {
        const char *in_a = next_value(&rest_a, setting);
        const char *in_b = next_value(&rest_b, setting);
        if (!in_a && !in_b)
            return false;
        if (!span_equals(span_of(in_a ? in_a : fallback), span_of(in_b ? in_b : fallback)))
            return true;
    }
}
