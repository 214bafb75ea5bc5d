/* Request paths. A clean path is decoded, starts with "/", and has no empty, "." or ".." segment
 * and no NUL. It ends with "/" when it asks for a folder's index. */
#pragma once

#include "base/buffer.h"

#define INDEX_NAME "index.html"

/* Leaves room for the index's name and a sibling's suffix within PATH_MAX. */
enum { CLEAN_PATH_MAX = 4000 };

struct clean_path {
    size_t length;
    char text[CLEAN_PATH_MAX];
};

/* Returns 0; 400 for a bad escape, a NUL or a step above the root; or 404 for a path that no file
 * can have. */
int path_clean(struct span sent, struct clean_path *clean);

static inline struct span path_span(const struct clean_path *clean)
{
    return (struct span){clean->text, clean->length};
}

/* These take clean paths. */
bool path_is_hidden(struct span path);
/* Up to and including the last "/". */
struct span path_folder(struct span path);
/* What follows the last "/", or INDEX_NAME if nothing does. */
struct span path_name(struct span path);
/* What follows the last dot of the name; absent if there is none. */
struct span path_extension(struct span path);
void path_append_encoded(struct buffer *out, struct span path);

/* For a target or query as it was sent: keeps its escapes, and escapes what no URL may hold. */
void url_append_encoded(struct buffer *out, struct span text);
