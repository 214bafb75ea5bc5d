#include "ctl/run.h"

#include <stdio.h>
#include <stdlib.h>

struct order {
    struct buffer key, shown;
    size_t runs;
};

bool tally_add(struct tally *tally, struct span key, struct span shown)
{
    tally->runs++;
    for (size_t i = 0; i < tally->order_count; i++) {
        if (span_equals(key, buffer_span(&tally->orders[i].key))) {
            tally->orders[i].runs++;
            return true;
        }
    }
    struct order *orders = reallocarray(tally->orders, tally->order_count + 1, sizeof *orders);
    if (!orders)
        return false;
    tally->orders = orders;
    struct order *order = &orders[tally->order_count++];
    *order = (struct order){.runs = 1};
    return buffer_append(&order->key, key) && buffer_append(&order->shown, shown);
}

static int compare_runs(const void *a, const void *b)
{
    size_t left = ((const struct order *)a)->runs;
    size_t right = ((const struct order *)b)->runs;
    return (left < right) - (left > right);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

void tally_print(struct tally *tally)
{
    qsort(tally->orders, tally->order_count, sizeof *tally->orders, compare_runs);
    printf("%zu distinct order%s in %zu run%s\n", tally->order_count, plural(tally->order_count),
           tally->runs, plural(tally->runs));
    for (size_t i = 0; i < tally->order_count; i++) {
        const struct order *order = &tally->orders[i];
        printf("\n%zu run%s (%.1f%%)\n", order->runs, plural(order->runs),
               100 * (double)order->runs / (double)tally->runs);
        for (struct span rest = buffer_span(&order->shown); rest.length;) {
            struct span line = span_cut(&rest, '\n');
            printf("  %.*s\n", (int)line.length, line.data);
        }
    }
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->order_count; i++) {
        buffer_free(&tally->orders[i].key);
        buffer_free(&tally->orders[i].shown);
    }
    free(tally->orders);
}
