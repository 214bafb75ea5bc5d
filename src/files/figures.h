#pragma once

#include "loop/meter/figures.h"

struct files_figures {
    counter hits, revalidations, cached_loads, pool_loads, shared_loads;
    counter entries, bytes, descriptors, evictions;
    counter queue_full, timeouts, errors, downloads_cut;
};

extern const struct figure_table files_figure_table;
