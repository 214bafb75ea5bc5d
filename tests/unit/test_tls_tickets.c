#include "net/tls/tickets.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static const uint64_t period = TICKET_PERIOD_S;

static int make_keys(void **state)
{
    *state = ticket_keys_new();
    return *state ? 0 : -1;
}

static int drop_keys(void **state)
{
    ticket_keys_drop(*state);
    return 0;
}

static enum ticket_key_age age_at(void **state, uint64_t now_s, const struct ticket_key *key)
{
    struct ticket_key found;
    enum ticket_key_age age = ticket_keys_find(*state, now_s, key->name, &found);
    if (age != TICKET_KEY_UNKNOWN)
        assert_memory_equal(&found, key, sizeof found);
    return age;
}

static void a_key_seals_for_one_period_and_opens_for_two(void **state)
{
    struct ticket_key first;
    struct ticket_key second;
    assert_true(ticket_keys_current(*state, 0, &first));
    assert_int_equal(age_at(state, period - 1, &first), TICKET_KEY_CURRENT);
    assert_true(ticket_keys_current(*state, period, &second));
    assert_memory_not_equal(first.cipher_key, second.cipher_key, sizeof first.cipher_key);
    assert_memory_not_equal(first.mac_key, second.mac_key, sizeof first.mac_key);
    assert_int_equal(age_at(state, 2 * period - 1, &first), TICKET_KEY_PREVIOUS);
    assert_int_equal(age_at(state, 2 * period, &first), TICKET_KEY_UNKNOWN);
    assert_int_equal(age_at(state, 2 * period, &second), TICKET_KEY_PREVIOUS);
}

static void a_quiet_spell_does_not_prolong_a_key(void **state)
{
    struct ticket_key key;
    assert_true(ticket_keys_current(*state, period, &key));
    assert_int_equal(age_at(state, 3 * period, &key), TICKET_KEY_UNKNOWN);
    assert_int_equal(age_at(state, 3 * period, &(struct ticket_key){0}), TICKET_KEY_UNKNOWN);
}

static void a_thread_that_is_behind_rotates_nothing(void **state)
{
    struct ticket_key key;
    assert_true(ticket_keys_current(*state, period, &key));
    assert_int_equal(age_at(state, period - 1, &key), TICKET_KEY_CURRENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_key_seals_for_one_period_and_opens_for_two, make_keys,
                                        drop_keys),
        cmocka_unit_test_setup_teardown(a_quiet_spell_does_not_prolong_a_key, make_keys, drop_keys),
        cmocka_unit_test_setup_teardown(a_thread_that_is_behind_rotates_nothing, make_keys,
                                        drop_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
