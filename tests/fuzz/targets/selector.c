/* selector.c: the first step is a selector, and each other one the value of a header: a, b, c and so on. */
#include "core/selector/selector.h"
#include "fuzz.h"

FUZZ(input) {
    struct env env = quiet_env();
    struct buf headers = {0}, room = {0};
    struct letter letter = {0};
    struct step step;
    step_take(&input, &step);
    struct selector *selector = selector_parse(&env, step.bytes, &(struct fault){""});
    for (char name = 'a'; name <= 'z' && step_take(&input, &step); name++)
        add_text_field(&env, &headers, (slice){&name, 1}, step.bytes);
    add_integer_field(&env, &headers, S("count"), 'l', INT64_MIN);
    add_text_field(&env, &headers, S("n"), S("5"));
    letter_set_properties(&env, &letter, &(struct properties){{[HEADERS] = buf_slice(&headers)}}, &room);
    if (selector) selector_matches_letter(selector, &letter);
    selector_free(selector);
    buf_free(&env, &headers);
    buf_free(&env, &room);
    assert(env.memory_used == 0);
}
