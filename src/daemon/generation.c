#include "daemon/generation.h"

#include "base/encoding.h"
#include "base/whole_file.h"
#include "daemon/user.h"
#include "observe/guard.h"

#include <errno.h>
#include <unistd.h>

enum { LOG_PATIENCE_MS = 500 };

static int load_token(const char *path, struct buffer *token, struct error *error)
{
    int err = read_whole_file(path, CONFIG_SIZE_MAX, token);
    if (err)
        return error_set(error, err, "cannot read admin-token-file %s: %s", path, strerror(-err));
    if (span_starts_with(buffer_span(token), UTF8_BOM))
        buffer_consume(token, UTF8_BOM.length);
    buffer_consume(token, strspn(token->data, " \t\r\n"));
    size_t length = 0;
    while (length < token->length && token->data[length] > ' ' && token->data[length] < 0x7f)
        length++;
    if (!length || length > TOKEN_MAX ||
        length + strspn(token->data + length, " \t\r\n") != token->length)
        return error_set(error, -EINVAL,
                         "admin-token-file %s must hold one word of 1 to %d ASCII characters", path,
                         TOKEN_MAX);
    token->data[length] = '\0';
    return 0;
}

int generation_load(struct generation *generation, const char *path, const struct list *flags,
                    ph_tls *previous, struct error *error)
{
    *generation = (struct generation){0};
    int err = config_load(path, flags, &generation->config, error);
    const struct config *config = generation->config;
    if (!err && config->chain_count)
        err = tls_context_load(config->certificates, config->chain_count, previous,
                               &generation->tls, error);
    if (!err && config->admin_token_file)
        err = load_token(config->admin_token_file, &generation->admin_token, error);
    return user_explain(err, error);
}

int generation_check_roots(const struct generation *generation, struct error *error)
{
    const struct sites *sites = generation->config->sites;
    return sites ? user_explain(sites_check(sites, error), error) : 0;
}

int generation_open_log(struct generation *generation, bool trial, struct error *error)
{
    const struct config *config = generation->config;
    if (!config->access_log)
        return 0;
    return user_explain(trial ? access_log_check(config->access_log, error)
                              : access_log_open(config->access_log, &generation->log, error),
                        error);
}

static bool warn_if_unreadable(const char *path)
{
    if (!path || access(path, R_OK) == 0)
        return false;
    struct error error;
    user_explain(error_set(&error, -errno, "a reload will fail, as it cannot read %s: %s", path,
                           strerror(errno)),
                 &error);
    log_line(LOG_WARNING, "%s", error.text);
    return true;
}

void generation_warn_unreadable(const struct generation *generation)
{
    const struct config *config = generation->config;
    list_each (node, &config->files)
        warn_if_unreadable(assignment_of(node)->value);
    warn_if_unreadable(config->admin_token_file);
    for (size_t i = 0; i < config->chain_count; i++)
        if (!warn_if_unreadable(config->certificates[i].key_file))
            warn_if_unreadable(config->certificates[i].chain_file);
}

void generation_clear(struct generation *generation)
{
    access_log_close(generation->log, LOG_PATIENCE_MS);
    ph_tls_release(generation->tls);
    buffer_free(&generation->admin_token);
    config_free(generation->config);
    *generation = (struct generation){0};
}
