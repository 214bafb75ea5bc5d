#include "base/block_cache.h"
#include "base/list.h"

#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { LARGEST_TRIED = 24 * 1024, RECORD_BUFFER = 16 * 1024 + 400 };

static void a_block_is_large_enough_whatever_was_released_before(void **state)
{
    (void)state;
    struct block_cache cache = {0};
    for (size_t size = 0; size < LARGEST_TRIED; size++) {
        block_release_unsized(&cache, malloc(size / 2 + 1));
        block_release_unsized(&cache, malloc(size + 1));
        for (size_t wanted = size; wanted < size + 3; wanted++) {
            void *block = block_allocate(&cache, wanted);
            assert_true(malloc_usable_size(block) >= wanted);
            memset(block, 1, wanted);
            block_release(&cache, block, wanted);
        }
    }
    block_release_unsized(&cache, NULL);
    block_cache_free(&cache);
    assert_int_equal(cache.spare_bytes, 0);
}

static void a_burst_is_not_all_kept_and_shuts_out_no_other_size(void **state)
{
    (void)state;
    struct block_cache cache = {0};
    for (int i = 0; i < 10000; i++)
        block_release_unsized(&cache, malloc(1000));
    assert_in_range(cache.spare_bytes, 1000 * 1000, 3000 * 1000);
    void *blocks[20];
    for (int round = 0; round < 2; round++) {
        size_t before = cache.spare_bytes;
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = block_allocate(&cache, RECORD_BUFFER);
        assert_int_equal((before - cache.spare_bytes) / RECORD_BUFFER > 18, round == 1);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            block_release_unsized(&cache, blocks[i]);
    }
    block_cache_free(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_large_enough_whatever_was_released_before),
        cmocka_unit_test(a_burst_is_not_all_kept_and_shuts_out_no_other_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
