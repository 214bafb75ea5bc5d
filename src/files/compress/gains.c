/* Which media types compress well. */
#include "base/list.h"
#include "files/compress/compress.h"

/* Besides text/ and the suffixes below. Most images, audio, video, archives and WOFF fonts are
 * compressed already. */
static const char *const types[] = {
    "application/ecmascript",
    "application/javascript",
    "application/json",
    "application/jsonl",
    "application/postscript",
    "application/rtf",
    "application/sql",
    "application/toml",
    "application/vnd.apple.mpegurl",
    "application/vnd.ms-fontobject",
    "application/wasm",
    "application/x-javascript",
    "application/x-ndjson",
    "application/x-sh",
    "application/x-subrip",
    "application/xml",
    "application/yaml",
    "font/collection",
    "font/otf",
    "font/ttf",
    "image/bmp",
    "image/vnd.microsoft.icon",
    "image/x-icon",
    "model/gltf-binary",
    "model/obj",
    "model/stl",
};
static const char *const suffixes[] = {"json", "xml", "yaml"};

static bool is_among(struct span word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (span_equals_nocase(word, span_of(words[i])))
            return true;
    return false;
}

bool compress_gains(struct span media_type, uint64_t size)
{
    if (size < COMPRESS_FILE_MIN || size > COMPRESS_FILE_MAX)
        return false;
    struct span type = span_trim(span_cut(&media_type, ';'));
    struct span rest = type;
    if (span_equals_nocase(span_cut(&rest, '/'), SPAN("text")))
        return true;
    span_cut(&rest, '+');
    return is_among(rest, suffixes, COUNT_OF(suffixes)) || is_among(type, types, COUNT_OF(types));
}
