/* Puts a folder's rows in order, in time that grows only with their number and their names' length.
 * Comparing 100,000 names in pairs takes half as long as all the system calls for them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Both arrays have a place for each row. */
struct sorter {
    uint64_t *keys; /* by row number */
    uint32_t *spare;
    const char *(*name_of)(const void *rows, uint32_t row);
    const void *rows;
};

/* Sorts row numbers by the keys that the caller has set. Equal ones stay in their order. */
void sort_by_key(const struct sorter *sorter, uint32_t *order, size_t count);
/* By names of up to NAME_MAX bytes, whose numbers count by value, so that 1.9 comes before 1.10.
 * It overwrites those rows' keys. */
void sort_by_name(const struct sorter *sorter, uint32_t *order, size_t count);
