/* Request paths. A clean path is decoded, starts with "/", and has no empty, "." or ".." segment
 * and no NUL. It ends with "/" when it asks for a folder's index. */
#pragma once

#include "base/buffer.h"

#define INDEX_NAME "index.html"
#define PAGE_SUFFIX ".html" /* what a clean URL leaves out */

/* Leaves room for the index's name and a sibling's suffix within PATH_MAX. */
enum { CLEAN_PATH_MAX = 4000 };

struct clean_path {
    size_t length;
    char text[CLEAN_PATH_MAX];
};

/* Returns 0; 400 for a bad escape, a NUL or a step above the root; or 404 for a path that no file
 * can have. After 400, or if the path is too long, the length is 0. Otherwise a 404 still leaves a
 * path for rules to match, in which a NUL stands for each "%2F". */
int path_clean(struct span sent, struct clean_path *clean);

static inline struct span path_span(const struct clean_path *clean)
{
    return (struct span){clean->text, clean->length};
}

/* These take clean paths. */
static inline bool path_is_folder(struct span path)
{
    return path.data[path.length - 1] == '/';
}

bool path_is_hidden(struct span path);
/* Up to and including the last "/". */
struct span path_folder(struct span path);
/* What follows the last "/", or INDEX_NAME if nothing does. */
struct span path_name(struct span path);
/* What follows the last dot of the name; absent if there is none. */
struct span path_extension(struct span path);
void path_append_encoded(struct buffer *out, struct span path);
/* For a path that becomes a value in a query, or a relative link in a page. */
void query_append_encoded(struct buffer *out, struct span path);

/* For a target or query as it was sent: keeps its escapes, and escapes what no URL may hold. */
void url_append_encoded(struct buffer *out, struct span text);
