#include "files/cache/entry.h"

#include "files/cache/headers.h"
#include "files/site/path.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

void finding_init(struct finding *finding, const struct tree *tree, struct span path,
                  struct entry *previous, uint64_t now)
{
    *finding =
        (struct finding){.path = path, .lookup = {.tree = tree, .path = tree_path(tree, path)}};
    finding->lookup.is_page = span_equals(site_media_type(tree->site, path), SPAN("text/html"));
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

/* NULL without memory. */
static struct descriptor *take_descriptor(struct descriptors *descriptors,
                                          const struct finding *finding, struct found_file *file)
{
    /* A remote file was looked up without a lane only if its root had just become remote. */
    uint64_t lane = file->medium == MEDIUM_REMOTE ? finding->lane | 1 : NO_LANE;
    struct descriptor *descriptor = descriptor_new(descriptors, file->fd, lane);
    if (descriptor)
        file->fd = -1;
    return descriptor;
}

static void take_file(struct buffers *buffers, struct found_file *file, struct variant *variant)
{
    variant->stamp = file->stamp;
    variant->medium = file->medium;
    variant->tag = file->tag;
    variant->utf8_page = file->utf8_page;
    variant->edges = file->edges;
    variant->content.length = (size_t)file->stamp.size;
    if (!file->content)
        return;
    variant->content_bytes = buffers_count_content(buffers, file->content);
    variant->content.data = file->content->bytes;
    variant->content.owner = &file->content->ref;
    file->content = NULL;
}

static bool add_variant(struct descriptors *descriptors, struct buffers *buffers,
                        struct finding *finding, struct entry *entry, enum coding coding)
{
    struct found_file *file = &finding->lookup.files[coding];
    struct variant *variant = &entry->variants[entry->variant_count++];
    *variant = (struct variant){.coding = coding};
    if (file->unchanged) {
        *variant = *entry_variant(finding->previous, coding);
        ref_hold(variant->content.owner);
        descriptor_hold(variant->descriptor);
        entry->read_at = finding->previous->read_at;
        entry->renewals = finding->previous->renewals + 1;
    } else {
        take_file(buffers, file, variant);
    }
    entry->streams |= !variant->content.data;
    entry->bytes += variant->content_bytes;
    struct descriptor *found = file->fd >= 0 ? take_descriptor(descriptors, finding, file) : NULL;
    if (variant->descriptor || (variant->content.data && file->medium == MEDIUM_REMOTE))
        descriptor_drop(found);
    else
        variant->descriptor = found;
    return variant->content.data || variant->descriptor;
}

static int assemble(struct descriptors *descriptors, struct buffers *buffers,
                    struct finding *finding, enum entry_status status,
                    const struct headers *headers, struct entry **made)
{
    const struct lookup *lookup = &finding->lookup;
    size_t count = 0;
    for (enum coding coding = 0; coding < CODING_COUNT; coding++)
        count += lookup->files[coding].error == 0;
    size_t lines = count > 0 ? headers_size(headers) : 0;
    size_t size =
        sizeof(struct entry) + count * sizeof(struct variant) + lines + finding->path.length;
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
        .bytes = malloc_usable_size(entry),
        .folder_stamp = lookup->folder.stamp,
        .lane = finding->crossed ? finding->lane : NO_LANE,
        .mount = finding->mount,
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
    if (headers_render(headers, entry, path_end) && lookup->follows_folder && finding->folder) {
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

static bool is_utf8_page(const struct finding *finding)
{
    const struct found_file *file = &finding->lookup.files[CODING_IDENTITY];
    return file->unchanged ? finding->previous->variants[0].utf8_page : file->utf8_page;
}

int entry_make(struct descriptors *descriptors, struct buffers *buffers, struct finding *finding,
               struct entry **entry)
{
    struct headers headers = {0};
    int status = status_of(&finding->lookup);
    int err = status < 0 ? status : 0;
    if (status == ENTRY_FILE)
        err = headers_prepare(&headers, finding->lookup.tree->site, finding->path,
                              is_utf8_page(finding));
    if (!err)
        err = assemble(descriptors, buffers, finding, (enum entry_status)status, &headers, entry);
    headers_free(&headers);
    lookup_release(&finding->lookup);
    return err;
}
