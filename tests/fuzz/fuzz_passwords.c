/* The input is a password file. As other editors would save it, it must mean the same. */
#include "files/site/password_file.h"
#include "fuzz.h"

#include <errno.h>

/* The other hashes say what they cost, which a fuzzer would soon make minutes. */
static bool is_cheap(struct span hash)
{
    return span_starts_with(hash, SPAN("{SHA}")) ||
           (span_starts_with(hash, SPAN("$apr1$")) && roll(16) == 0);
}

static uint64_t meaning_of(struct span text)
{
    uint64_t meaning = 0;
    struct password_line line = {0};
    struct error error;
    for (int found; (found = password_file_next(&text, &line, &error)) != 0;) {
        require(found == 1 || found == -EINVAL);
        if (found < 0) {
            meaning = hash_more(meaning, span_of(error.text));
            continue;
        }
        require(line.user.length > 0 && !contains(line.user, SPAN(":")));
        require(line.hash.length <= PASSWORD_HASH_MAX && !contains(line.hash, SPAN("\0")));
        require(!is_cheap(line.hash) || password_matches("not in any seed", line.hash) == 0);
        meaning = hash_more(hash_more(meaning, line.user), line.hash);
    }
    return meaning;
}

void fuzz(struct span input)
{
    struct span text = stretch(input, 4096);
    uint64_t meaning = meaning_of(text);
    struct buffer resaved = {0};
    if (!contains(text, SPAN("\xef\xbb\xbf")) && resave(text, SPAN("\t"), &resaved))
        require(meaning_of(buffer_span(&resaved)) == meaning);
    buffer_free(&resaved);
    release(text);
}
