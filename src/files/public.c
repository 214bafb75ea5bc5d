/* The calls of <phased/files.h>. A ph_files is a struct files with one site. */
#include "base/units.h"
#include "files/files.h"
#include "files/site/setup.h"
#include "http/api/exchange.h"

#include <errno.h>
#include <phased/files.h>
#include <stdlib.h>

static int set(struct site *site, struct files_limits *limits, const char *name, const char *value,
               struct error *error)
{
    if (!span_equals_nocase(span_of(name), SPAN("cache-size")))
        return site_set(site, name, value, error);
    uint64_t bytes = 0;
    if (!units_bytes(span_of(value), &bytes) || bytes > SIZE_MAX / 2)
        return error_set(error, -EINVAL, "\"%s\" is not a size like 64M", value);
    limits->cache_size = (size_t)bytes;
    return 0;
}

static int apply_line(struct site *site, struct files_limits *limits, const char *line,
                      struct error *error)
{
    struct span value = span_of(line);
    struct span name = span_trim(span_cut(&value, '='));
    if (!value.data)
        return error_set(error, -EINVAL, "a setting is written as name = value");
    value = span_trim(value);
    char *texts[] = {strndup(name.data, name.length), strndup(value.data, value.length)};
    int err = texts[0] && texts[1] ? set(site, limits, texts[0], texts[1], error)
                                   : error_set(error, -ENOMEM, "out of memory");
    free(texts[0]);
    free(texts[1]);
    return err;
}

static int describe(struct sites *sites, struct files_limits *limits, const char *root,
                    const char *const *settings)
{
    struct error error;
    struct site *site = NULL;
    int err = sites_add(sites, &site, &error);
    if (!err && root)
        err = site_set(site, "root", root, &error);
    for (; !err && settings && *settings; settings++) {
        if ((err = apply_line(site, limits, *settings, &error))) {
            log_line(LOG_ERR, "ph_files_new: %s: %s", *settings, error.text);
            return err;
        }
    }
    if (err || (err = sites_check(sites, &error)))
        log_line(LOG_ERR, "ph_files_new: %s", error.text);
    return err;
}

int ph_files_new(ph_loop *loop, const char *root, const char *const *settings, ph_files **files)
{
    struct files_limits limits = files_default_limits;
    limits.pool_threads = pool_size(loop);
    struct sites *sites = sites_new();
    int err = sites ? describe(sites, &limits, root, settings) : -ENOMEM;
    struct files *made = err ? NULL : files_new(loop, sites, &limits);
    sites_drop(sites);
    if (!made)
        return err ? err : -ENOMEM;
    *files = (ph_files *)made;
    return 0;
}

void ph_serve_files(ph_request *request, void *files)
{
    exchange_finish(request);
    files_handle(request, files);
}

void ph_files_free(ph_files *files)
{
    files_free((struct files *)files);
}
