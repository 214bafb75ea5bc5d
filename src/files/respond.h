/* The responses. Each of these calls answers the request. */
#pragma once

#include "files/state.h"

/* A file, as the request's conditions, ranges and codings select it. `fields` may be empty. */
void respond_with_file(struct files *files, ph_request *request, const struct entry *entry,
                       struct span fields);
/* Any other status, with the site's fields for that clean path. `page` is a file to send as the
 * content, or NULL. */
void respond_with_status(struct files *files, ph_request *request, const struct site *site,
                         struct span path, int status, struct span fields,
                         const struct entry *page);
/* 503 if trying again may help, or else 500. */
void respond_with_error(struct files *files, ph_request *request, const struct site *site,
                        struct span path, int err);
