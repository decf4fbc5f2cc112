/* users.c: the users and permissions of RabbitMQ's definitions.json. */
#include "core/access/secrets.h"
#include "core/access/warrants.h"
#include "http/rabbitmq/rabbitmq.h"

enum { SALT_SIZE = 4, SHA256_SIZE = 32, SHA512_SIZE = 64 };

/* They are an array, or in older files one text with commas. */
static bool is_administrator(const json_t *tags) {
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (slice_equal(slice_of_json(json_array_get(tags, i)), S("administrator"))) return true;
    for (slice rest = slice_of_json(tags); rest.len > 0;)
        if (slice_equal(take_word(&rest, ", "), S("administrator"))) return true;
    return false;
}

static void read_password(struct env *env, const struct form *form, struct buf *kept) {
    slice hash = form_base64(form, "password_hash"), plain = form_text(form, "password"),
          algorithm = form_text(form, "hashing_algorithm");
    bool is_long = slice_is(algorithm, "rabbit_password_hashing_sha512");
    if (hash.len == 0) {
        if (plain.len > 0 && form_is_sound(form) && password_check_new(plain, form->fault))
            password_keep_as_rabbitmq(env, kept, plain);
    } else if (hash.len != SALT_SIZE + (is_long ? SHA512_SIZE : SHA256_SIZE) ||
               (algorithm.len > 0 && !is_long && !slice_is(algorithm, "rabbit_password_hashing_sha256"))) {
        form_fail(form, "its password is not hashed with SHA-256 or SHA-512; add it with `weir user add`");
    } else {
        password_keep(env, kept, is_long ? PASSWORD_RABBITMQ_SHA512 : PASSWORD_RABBITMQ_SHA256, hash);
    }
}

/* One that is there stays as it is, so that importing at every start undoes no change of password. */
void import_rabbitmq_user(struct users *users, const struct form *form) {
    slice name = form_name(form, "name");
    struct buf kept = {0};
    if (!form_is_sound(form) || user_find(users, name) || !user_check_name(users, name, form->fault)) return;
    read_password(users->store->env, form, &kept);
    if (form_is_sound(form)) {
        struct user *user = user_open(users, name);
        user_set_password(user, buf_slice(&kept));
        user_set_rights(user, is_administrator(form_member(form, "tags")), S(""), S(""));
    }
    buf_free(users->store->env, &kept);
}

/* Rights that share an expression share a grant. An empty one, or ^$, is RabbitMQ's way to say none. */
void import_rabbitmq_permission(struct users *users, slice space, const struct form *form) {
    slice name = form_name(form, "user"), patterns[COUNT_OF(right_names)];
    for (size_t bit = 0; bit < COUNT_OF(right_names); bit++) patterns[bit] = form_text(form, right_names[bit]);
    struct user *user = user_find(users, name);
    if (!user) form_fail(form, "there is no user '%.*s'", SHOWN(name));
    if (!user || !form_is_sound(form) || !user_check_name(users, name, form->fault)) return;
    bool is_first = user->permits.count == 0;
    for (size_t bit = 0; bit < COUNT_OF(right_names) && form_is_sound(form); bit++) {
        struct permit permit = {space, patterns[bit], .is_regex = true};
        for (size_t other = 0; other < COUNT_OF(right_names); other++)
            if (slice_equal(patterns[other], permit.pattern)) permit.rights |= 1U << other;
        if (permit.pattern.len > 0 && !slice_equal(permit.pattern, S("^$"))) user_grant(user, &permit, form->fault);
    }
    if (is_first || slice_equal(space, DEFAULT_NAMESPACE))
        user_set_rights(user, user->is_admin, space, user->permits.encoded);
    warrants_review(user, NULL);
}
