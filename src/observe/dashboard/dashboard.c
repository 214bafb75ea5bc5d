#include "observe/dashboard/dashboard.h"

#include "base/embed.h"

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"
#define SVG "image/svg+xml"

/* Symbol, file and type. local.mk lists the same files. */
#define EACH_ASSET(X)                                                                              \
    X(api_js, "api.js", SCRIPT)                                                                    \
    X(banner_js, "banner.js", SCRIPT)                                                              \
    X(chart_js, "chart.js", SCRIPT)                                                                \
    X(dom_js, "dom.js", SCRIPT)                                                                    \
    X(drawings_css, "drawings.css", CSS)                                                           \
    X(explanation_js, "explanation.js", SCRIPT)                                                    \
    X(facts_js, "facts.js", SCRIPT)                                                                \
    X(feed_js, "feed.js", SCRIPT)                                                                  \
    X(figures_js, "figures.js", SCRIPT)                                                            \
    X(format_js, "format.js", SCRIPT)                                                              \
    X(frame_js, "frame.js", SCRIPT)                                                                \
    X(history_js, "history.js", SCRIPT)                                                            \
    X(icon_svg, "icon.svg", SVG)                                                                   \
    X(incidents_js, "incidents.js", SCRIPT)                                                        \
    X(layout_css, "layout.css", CSS)                                                               \
    X(main_js, "main.js", SCRIPT)                                                                  \
    X(phases_js, "phases.js", SCRIPT)                                                              \
    X(plot_js, "plot.js", SCRIPT)                                                                  \
    X(ring_js, "ring.js", SCRIPT)                                                                  \
    X(stall_store_js, "stall-store.js", SCRIPT)                                                    \
    X(stalls_js, "stalls.js", SCRIPT)                                                              \
    X(theme_css, "theme.css", CSS)                                                                 \
    X(timeline_js, "timeline.js", SCRIPT)                                                          \
    X(trends_js, "trends.js", SCRIPT)                                                              \
    X(view_js, "view.js", SCRIPT)                                                                  \
    X(visualiser_address_js, "visualiser/address.js", SCRIPT)                                      \
    X(visualiser_board_css, "visualiser/board.css", CSS)                                           \
    X(visualiser_board_js, "visualiser/board.js", SCRIPT)                                          \
    X(visualiser_drafts_js, "visualiser/drafts.js", SCRIPT)                                        \
    X(visualiser_editor_js, "visualiser/editor.js", SCRIPT)                                        \
    X(visualiser_layout_css, "visualiser/layout.css", CSS)                                         \
    X(visualiser_listing_js, "visualiser/listing.js", SCRIPT)                                      \
    X(visualiser_main_js, "visualiser/main.js", SCRIPT)                                            \
    X(visualiser_narration_js, "visualiser/narration.js", SCRIPT)                                  \
    X(visualiser_outputs_js, "visualiser/outputs.js", SCRIPT)                                      \
    X(visualiser_player_js, "visualiser/player.js", SCRIPT)                                        \
    X(visualiser_queues_js, "visualiser/queues.js", SCRIPT)                                        \
    X(visualiser_replay_js, "visualiser/replay.js", SCRIPT)                                        \
    X(visualiser_runner_js, "visualiser/runner.js", SCRIPT)                                        \
    X(visualiser_toolbar_js, "visualiser/toolbar.js", SCRIPT)

#define EMBED(symbol, file, type) EMBED_FILE(dashboard_##symbol, "observe/dashboard/" file)
EMBED(page, "index.html", HTML)
EMBED(visualiser, "visualiser.html", HTML)
EACH_ASSET(EMBED)

#define ROW(symbol, file, type)                                                                    \
    {"/dashboard/" file, type, dashboard_##symbol, dashboard_##symbol##_end},

static const struct {
    const char *path, *content_type, *start, *end;
} assets[] = {{"/", HTML, dashboard_page, dashboard_page_end},
              {"/visualiser", HTML, dashboard_visualiser, dashboard_visualiser_end},
              EACH_ASSET(ROW)};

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
