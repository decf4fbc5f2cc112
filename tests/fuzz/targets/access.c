/* access.c: the first step is a token, the second a user's stored grants, and each other one a name or a wildcard. */
#include "core/access/login.h"
#include "core/access/secrets.h"
#include "fuzz.h"

#define SPACE S("default")

/* A wildcard that is allowed must lead only to what is. */
static void ask_about(struct login *login, slice name, unsigned want) {
    assert(login_may(login, want, name) == login_may_in(login, SPACE, want, name));
    login_may_hear(login, SPACE, name);
    bool is_plain = name.len > 0;
    for (size_t i = 0; i < name.len; i++) is_plain &= !strchr("*?[\\", name.ptr[i]);
    if (login_may_hear_glob(login, SPACE, name) && is_plain) assert(login_may(login, CAN_READ | AS_CHANNEL, name));
}

FUZZ(input) {
    struct env env = quiet_env();
    struct user user = {0};
    struct login login = login_as(&user);
    struct step step;
    step_take(&input, &step);
    if (is_token(step.bytes)) token_read(step.bytes, &(struct token_claims){0});
    step_take(&input, &step);
    if (permits_decode(&env, &user.permits, step.bytes)) {
        assert(permits_include(&user.permits, &user.permits));
        login_settle(&login, SPACE);
        while (step_take(&input, &step))
            ask_about(&login, step.bytes, (step.control & CAN_ALL ? step.control : CAN_READ) & (CAN_ALL | AS_CHANNEL));
    }
    permits_free(&env, &user.permits);
    assert(env.memory_used == 0);
}
