/* seed.h: how a simulation fails, so that the run can be repeated. */
#pragma once

#include "base/env.h"

void seed_note(uint64_t seed); /* For an assertion in the broker itself to name. */
_Noreturn void seed_fail(uint64_t seed, const char *format, ...) PRINTF_LIKE(2);
