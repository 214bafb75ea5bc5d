/* What a host name and a path lead to. */
#include "files/site/media_types.h"
#include "files/site/path.h"
#include "files/site/pattern.h"
#include "files/site/setup.h"
#include "files/site/store.h"
#include "http/syntax/syntax.h"

#include <errno.h>

enum { NAME_LENGTH_MAX = 255, MEDIA_TYPE_MAX = 255 };

/* A host name, of which a wildcard starts with its dot; or an extension, within its site. */
struct name {
    struct table_node node;
    const struct site *site;
    struct span media_type;
};

int sites_add(struct sites *sites, struct site **site, struct error *error)
{
    static const char *const nowhere[] = {NULL};
    struct site *added = sites_allocate(sites, sizeof *added);
    if (!added)
        return sites_no_memory(error);
    added->sites = sites;
    added->compress = added->clean_urls = true;
    added->links_to = nowhere;
    list_init(&added->header_rules);
    list_append(&sites->all, &added->node);
    sites->count++;
    *site = added;
    return 0;
}

/* Empty if the text is too long to be a name. */
static struct span lower_case(struct span text, char room[NAME_LENGTH_MAX])
{
    size_t length = text.length <= NAME_LENGTH_MAX ? text.length : 0;
    for (size_t i = 0; i < length; i++)
        room[i] = ascii_lower(text.data[i]);
    return (struct span){room, length};
}

static struct name *find_name(const struct sites *sites, const void *scope, struct span text)
{
    struct table_node *node = table_find(&sites->names, scope, text);
    return node ? container_of(node, struct name, node) : NULL;
}

/* Finds the name, or adds it as the site's. */
static struct name *claim_name(struct site *site, const void *scope, struct span text)
{
    struct name *name = find_name(site->sites, scope, text);
    if (name)
        return name;
    struct span copy = sites_copy(site->sites, text);
    name = copy.data ? sites_allocate(site->sites, sizeof *name) : NULL;
    if (!name)
        return NULL;
    *name = (struct name){.node = {.scope = scope, .name = copy}, .site = site};
    table_insert(&site->sites->names, &name->node);
    return name;
}

struct span host_without_port(struct span host)
{
    const char *colon = host.length ? memrchr(host.data, ':', host.length) : NULL;
    return colon && host.data[host.length - 1] != ']' ? span_between(host.data, colon) : host;
}

static struct span host_key(struct span host, char room[NAME_LENGTH_MAX])
{
    host.length -= host.length > 0 && host.data[host.length - 1] == '.';
    return lower_case(host, room);
}

int site_add_host(struct site *site, const char *host, struct error *error)
{
    bool wildcard = span_starts_with(span_of(host), SPAN("*."));
    char room[NAME_LENGTH_MAX];
    struct span key = host_key(span_of(host + wildcard), room);
    struct span bare = key.length > 0 ? span_skip(key, wildcard) : key;
    if (bare.length == 0 || bare.data[0] == '.' || !http_is_host(bare) ||
        strpbrk(host + wildcard, "*,;"))
        return error_set(error, -EINVAL, "\"%s\" is not a host name like example.com or %s", host,
                         "*.example.com");
    if (host_without_port(bare).length != bare.length)
        return error_set(error, -EINVAL, "host name \"%s\" must not have a port", host);
    struct name *name = claim_name(site, NULL, key);
    if (!name)
        return sites_no_memory(error);
    if (name->site != site)
        return error_set(error, -EINVAL, "host name \"%s\" belongs to another site", host);
    if (!wildcard && !site->name.data)
        site->name = name->node.name;
    return 0;
}

const struct site *sites_find(const struct sites *sites, struct span host)
{
    char room[NAME_LENGTH_MAX];
    for (struct span key = host_key(host_without_port(host), room); key.length > 0;) {
        const struct name *name = find_name(sites, NULL, key);
        if (name)
            return name->site;
        const char *dot = memchr(key.data + 1, '.', key.length - 1);
        key = span_skip(key, dot ? (size_t)(dot - key.data) : key.length);
    }
    return NULL;
}

const struct site *sites_match(const struct sites *sites, struct span host)
{
    const struct site *named = sites->count > 1 ? sites_find(sites, host) : NULL;
    return named ? named : container_of(sites->all.next, struct site, node);
}

const struct tree *site_tree(const struct site *site, struct span path)
{
    for (const struct tree *alias = site->aliases; alias; alias = alias->next) {
        size_t length = alias->prefix.length;
        if (span_starts_with(path, alias->prefix) &&
            (path.length == length || path.data[length] == '/'))
            return alias;
    }
    return site->tree;
}

/* For the hidden name from `start` to `end` in the path. A glob without a "/" is for that name
 * alone, so that "*.json" opens no /.git/a.json. */
static bool is_dotfile_served(const struct glob *glob, struct span path, size_t start, size_t end)
{
    for (; glob; glob = glob->next) {
        struct span text = glob->text;
        if (memchr(text.data, '/', text.length)
                ? glob_matches(text, path) || glob_matches(text, (struct span){path.data, end})
                : glob_matches(text, (struct span){path.data + start, end - start}))
            return true;
    }
    return false;
}

bool site_hides(const struct site *site, struct span path)
{
    if (!path_is_hidden(path))
        return false;
    const struct tree *tree = site_tree(site, path);
    for (size_t end = tree ? tree->prefix.length : 0; end < path.length;) {
        size_t start = end + 1;
        struct span rest = span_skip(path, start);
        struct span name = span_cut(&rest, '/');
        end = start + name.length;
        if (span_starts_with(name, SPAN(".")) && path_is_hidden((struct span){path.data, end}) &&
            !is_dotfile_served(site->dotfiles, path, start, end))
            return true;
    }
    return false;
}

static bool is_media_type(struct span text)
{
    struct span parameters = text;
    struct span subtype = span_trim(span_cut(&parameters, ';'));
    struct span type = span_cut(&subtype, '/');
    return text.length <= MEDIA_TYPE_MAX && http_is_field_value(text) && http_is_token(type) &&
           http_is_token(subtype);
}

int site_add_media_type(struct site *site, struct span extension, struct span type,
                        struct error *error)
{
    char room[NAME_LENGTH_MAX];
    struct span key =
        lower_case(span_skip(extension, span_starts_with(extension, SPAN("."))), room);
    bool plain = key.length > 0;
    for (size_t i = 0; i < key.length; i++)
        plain &= !strchr("./*", key.data[i]);
    if (!plain)
        return error_set(error, -EINVAL, "\"%.*s\" is not a file extension like .html",
                         (int)extension.length, extension.data);
    if (!is_media_type(type))
        return error_set(error, -EINVAL, "\"%.*s\" is not a media type like text/html",
                         (int)type.length, type.data);
    struct span copy = sites_copy(site->sites, type);
    struct name *name = copy.data ? claim_name(site, site, key) : NULL;
    if (!name)
        return sites_no_memory(error);
    name->media_type = copy;
    site->has_media_types = true;
    return 0;
}

struct span site_media_type(const struct site *site, struct span path)
{
    struct span extension = path_extension(path);
    char room[NAME_LENGTH_MAX];
    const struct name *name =
        site->has_media_types ? find_name(site->sites, site, lower_case(extension, room)) : NULL;
    return name ? name->media_type : media_type_of(extension);
}
