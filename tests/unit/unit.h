/* unit.h: cmocka, with what it wants included first, and an environment that must end with nothing allocated. */
#pragma once

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on
#undef fail

#include "base/env.h"
#include "dice.h"

static inline int give_env(void **state) {
    struct env *env = *state = test_malloc(sizeof *env);
    env_init(env);
    return 0;
}

static inline int check_env(void **state) {
    size_t leaked = ((struct env *)*state)->memory_used;
    test_free(*state);
    return leaked != 0;
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, give_env, check_env)
