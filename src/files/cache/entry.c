#include "files/cache/entry.h"

#include "files/site/header_rules.h"
#include "files/site/path.h"
#include "http/syntax/syntax.h"

#include <errno.h>
#include <stdlib.h>

enum {
    OWN_FIELDS_MAX = 224, /* besides the media type */
    /* Reproducible builds date every file at the epoch, give or take a second or a time zone. */
    PLACEHOLDER_DATE_MAX = 24 * 3600,
    ALLOCATOR_OVERHEAD = 48,
};

void finding_init(struct finding *finding, const struct tree *tree, struct span path,
                  struct entry *previous, uint64_t now)
{
    *finding =
        (struct finding){.path = path, .lookup = {.tree = tree, .path = tree_path(tree, path)}};
    finding->looked_up_at = now;
    finding->was_cached = previous && previous->status == ENTRY_FILE;
    if (!previous || !entry_is_recently_read(previous, now))
        return;
    finding->previous = previous;
    for (unsigned i = 0; i < previous->variant_count; i++)
        finding->lookup.known[previous->variants[i].coding] = previous->variants[i].stamp;
}

static void free_entry(struct ref *ref)
{
    struct entry *entry = container_of(ref, struct entry, ref);
    for (unsigned i = 0; i < entry->variant_count; i++) {
        ref_drop(entry->variants[i].content.owner);
        descriptor_drop(entry->variants[i].descriptor);
    }
    if (entry->folder)
        ref_drop(&entry->folder->ref);
    free(entry);
}

static bool take_file(struct descriptors *descriptors, struct buffers *buffers,
                      struct finding *finding, struct variant *variant)
{
    struct found_file *file = &finding->lookup.files[variant->coding];
    variant->stamp = file->stamp;
    variant->medium = file->medium;
    variant->tag = file->tag;
    variant->start_hash = file->start_hash;
    variant->content.length = (size_t)file->stamp.size;
    if (file->content) {
        buffers_count_content(buffers, file->content);
        variant->content.data = file->content->bytes;
        variant->content.owner = &file->content->ref;
        file->content = NULL;
        return true;
    }
    /* A remote file was looked up without a lane only if its root had just become remote. */
    uint64_t lane = file->medium == MEDIUM_REMOTE ? finding->lane | 1 : NO_LANE;
    variant->descriptor = descriptor_new(descriptors, file->fd, lane);
    if (variant->descriptor)
        file->fd = -1;
    return variant->descriptor != NULL;
}

static bool add_variant(struct descriptors *descriptors, struct buffers *buffers,
                        struct finding *finding, struct entry *entry, enum coding coding)
{
    struct variant *variant = &entry->variants[entry->variant_count++];
    *variant = (struct variant){.coding = coding};
    if (finding->lookup.files[coding].unchanged) {
        *variant = *entry_variant(finding->previous, coding);
        ref_hold(variant->content.owner);
        descriptor_hold(variant->descriptor);
        entry->read_at = finding->previous->read_at;
        entry->renewals = finding->previous->renewals + 1;
    } else if (!take_file(descriptors, buffers, finding, variant)) {
        return false;
    }
    entry->streams |= !variant->content.data;
    if (variant->content.data && !variant->content.in_file)
        entry->bytes += variant->content.length + ALLOCATOR_OVERHEAD;
    return true;
}

/* Some compressors copy the source's time only to the second. */
static bool is_older(struct timespec sibling, struct timespec source)
{
    if (sibling.tv_sec != source.tv_sec)
        return sibling.tv_sec < source.tv_sec;
    return sibling.tv_nsec != 0 && sibling.tv_nsec < source.tv_nsec;
}

static char *put_line(char *out, struct span name, struct span value)
{
    return put_span(put_span(put_span(out, name), value), SPAN("\r\n"));
}

static char *put_etag(char *out, const struct variant *variant)
{
    *out++ = '"';
    for (int shift = 60; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[variant->tag >> shift & 15];
    return put_span(put_span(out, coding_names[variant->coding].suffix), SPAN("\""));
}

static char *put_last_modified(char *out, struct variant *variant, time_t now)
{
    time_t modified = variant->stamp.modified.tv_sec;
    if (modified > now) /* RFC 9110 section 8.8.2.1 */
        modified = now;
    variant->validators.modified = modified > PLACEHOLDER_DATE_MAX ? modified : 0;
    if (variant->validators.modified == 0)
        return out;
    return put_span(put_http_date(put_span(out, SPAN("Last-Modified: ")), modified), SPAN("\r\n"));
}

static char *put_fields(char *out, struct variant *variant, bool varies,
                        const struct site_fields *site_fields, time_t now)
{
    const char *start = variant->fields = out;
    if (site_fields->content_type.length > 0)
        out = put_line(out, SPAN("Content-Type: "), site_fields->content_type);
    variant->type_end = (uint16_t)(out - start);
    if (variant->coding != CODING_IDENTITY)
        out = put_line(out, SPAN("Content-Encoding: "), coding_names[variant->coding].token);
    out = put_last_modified(put_span(out, SPAN("Accept-Ranges: bytes\r\n")), variant, now);
    variant->etag_start = (uint16_t)(out - start);
    char *etag = put_span(out, SPAN("ETag: "));
    out = put_etag(etag, variant);
    variant->validators.etag = span_between(etag, out);
    out = put_span(out, varies ? SPAN("\r\nVary: Accept-Encoding\r\n") : SPAN("\r\n"));
    out = put_span(out, site_default_fields(site_fields));
    variant->plain_end = (uint16_t)((size_t)(out - start) + site_fields->plain_length);
    out = put_span(out, buffer_span(&site_fields->lines));
    variant->secure_end = (uint16_t)(out - start);
    return out;
}

/* Returns false if the fields depend on the time, and so cannot be kept. */
static bool render_variants(struct entry *entry, char *out, const struct site_fields *site_fields)
{
    for (unsigned i = 1; i < entry->variant_count; i++)
        if (!is_older(entry->variants[i].stamp.modified, entry->variants[0].stamp.modified))
            entry->offered |= 1U << entry->variants[i].coding;
    time_t now = time(NULL);
    bool lasting = true;
    for (unsigned i = 0; i < entry->variant_count; i++) {
        out = put_fields(out, &entry->variants[i], entry->variant_count > 1, site_fields, now);
        lasting &= entry->variants[i].stamp.modified.tv_sec <= now;
    }
    return lasting;
}

static int assemble(struct descriptors *descriptors, struct buffers *buffers,
                    struct finding *finding, enum entry_status status,
                    const struct site_fields *site_fields, struct entry **made)
{
    const struct lookup *lookup = &finding->lookup;
    size_t count = 0;
    for (enum coding coding = 0; coding < CODING_COUNT; coding++)
        count += lookup->files[coding].error == 0;
    size_t fields = OWN_FIELDS_MAX + site_fields->content_type.length + site_fields->lines.length;
    size_t size =
        sizeof(struct entry) + count * (sizeof(struct variant) + fields) + finding->path.length;
    struct entry *entry = malloc(size);
    if (!entry)
        return -ENOMEM;
    char *path = (char *)&entry->variants[count];
    char *path_end = put_span(path, finding->path);
    *entry = (struct entry){
        .node = {.scope = finding->lookup.tree->site, .name = span_between(path, path_end)},
        .fresh_until = finding->fresh_until,
        .status = status,
        .tree = lookup->tree,
        .ref = {1, free_entry},
        .bytes = size + ALLOCATOR_OVERHEAD,
        .folder_stamp = lookup->folder.stamp,
        .lane = finding->crossed ? finding->lane : NO_LANE,
        .looked_up_at = finding->looked_up_at,
        .read_at = loop_now(buffers->context->loop),
    };
    list_init(&entry->used);
    list_init(&entry->holding);
    for (enum coding coding = 0; coding < CODING_COUNT; coding++) {
        if (lookup->files[coding].error == 0 &&
            !add_variant(descriptors, buffers, finding, entry, coding)) {
            ref_drop(&entry->ref);
            return -ENOMEM;
        }
    }
    if (render_variants(entry, path_end, site_fields) && lookup->follows_folder &&
        finding->folder) {
        entry->folder = finding->folder;
        ref_hold(&entry->folder->ref);
    }
    *made = entry;
    return 0;
}

static int status_of(const struct lookup *lookup)
{
    switch (lookup_error(lookup)) {
    case 0:
        return ENTRY_FILE;
    case -EISDIR: /* an index that is a folder is none */
        return path_folder(lookup->path).length < lookup->path.length ? ENTRY_FOLDER
                                                                      : ENTRY_MISSING;
    case -EACCES:
        return ENTRY_DENIED;
    case -ENOENT:
        return ENTRY_MISSING;
    default:
        return lookup_error(lookup);
    }
}

int entry_make(struct descriptors *descriptors, struct buffers *buffers, struct finding *finding,
               struct entry **entry)
{
    struct span path = finding->path;
    struct site_fields site_fields = {0};
    int status = status_of(&finding->lookup);
    int err = status < 0 ? status : 0;
    if (status == ENTRY_FILE) {
        site_fields.content_type = site_media_type(finding->lookup.tree->site, path);
        err = site_fields_render(finding->lookup.tree->site, path, true, &site_fields);
    }
    if (!err)
        err =
            assemble(descriptors, buffers, finding, (enum entry_status)status, &site_fields, entry);
    buffer_free(&site_fields.lines);
    lookup_release(&finding->lookup);
    return err;
}
