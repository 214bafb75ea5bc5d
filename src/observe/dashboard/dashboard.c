#include "observe/dashboard/dashboard.h"

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"
#define SVG "image/svg+xml"

/* Symbol, file and type. dashboard.mk lists the same files. */
#define EACH_ASSET(X) X(page, "index.html", HTML)

#define EMBED(symbol, file, type)                                                                  \
    __asm__(".pushsection .rodata\n"                                                               \
            "dashboard_" #symbol ": .incbin \"" DASHBOARD_DIR "/" file "\"\n"                      \
            "dashboard_" #symbol "_end:\n"                                                         \
            ".popsection");                                                                        \
    __attribute__((visibility("hidden"))) extern const char dashboard_##symbol[],                  \
        dashboard_##symbol##_end[];
EACH_ASSET(EMBED)

#define ROW(symbol, file, type)                                                                    \
    {"/dashboard/" file, type, dashboard_##symbol, dashboard_##symbol##_end},

static const struct {
    const char *path, *content_type, *start, *end;
} assets[] = {{"/", HTML, dashboard_page, dashboard_page_end}, EACH_ASSET(ROW)};

bool dashboard_find(struct span path, struct dashboard_asset *asset)
{
    for (size_t i = 0; i < sizeof assets / sizeof *assets; i++) {
        if (span_equals(path, span_of(assets[i].path))) {
            asset->content_type = assets[i].content_type;
            asset->body = span_between(assets[i].start, assets[i].end);
            return true;
        }
    }
    return false;
}
