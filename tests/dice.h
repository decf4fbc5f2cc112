/* dice.h: seeded randomness for tests (splitmix64). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct dice {
    uint64_t state;
};

static inline uint64_t dice_next(struct dice *dice) {
    uint64_t z = dice->state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

static inline uint64_t below(struct dice *dice, uint64_t bound) { return bound ? dice_next(dice) % bound : 0; }

static inline bool one_in(struct dice *dice, uint64_t count) { return below(dice, count) == 0; }
