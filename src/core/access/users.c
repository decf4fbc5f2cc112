#include "core/access/users.h"

#include <sodium/randombytes.h>

#include "base/utf8.h"
#include "core/access/checker.h"
#include "core/access/login.h"
#include "core/access/warrants.h"

enum { USERS_ADD = RECORD_OWN_FIRST }; /* {id} {name} */

enum {
    USER_PASSWORD = RECORD_OWN_FIRST, /* {} {password, secret} */
    USER_RIGHTS,                      /* {is admin} {permits, home} */
    USER_DELETE,
};

_Static_assert(USER_ADD_WARRANT == USER_DELETE + 1, "a user's records must not share a number");

static struct env *env_of(const struct users *users) { return users->store->env; }

static void replace_text(struct env *env, slice *text, slice fresh) {
    slice old = *text;
    *text = mem_copy(env, fresh);
    mem_free(env, old.ptr);
}

static void free_user(struct user *user, const char *why) {
    struct env *env = env_of(user->users);
    logins_evict(&user->logins, why);
    permits_free(env, &user->permits);
    mem_free(env, user->password.ptr);
    mem_free(env, user->home.ptr);
    mem_free(env, user);
}

static void destroy(struct user *user) {
    warrants_disown(user);
    object_end(user->users->store, &user->object);
    map_remove(env_of(user->users), &user->users->by_name, &user->node);
    free_user(user, "the user was removed");
}

static bool apply_password(struct user *user, const struct record *record) {
    if (record->text[1].len != sizeof user->secret) return false;
    replace_text(env_of(user->users), &user->password, record->text[0]);
    memcpy(user->secret, record->text[1].ptr, sizeof user->secret);
    logins_evict(&user->logins, "the user's password was changed");
    return true;
}

static bool apply_rights(struct user *user, const struct record *record) {
    struct env *env = env_of(user->users);
    struct permits permits;
    bool is_admin = record->word[0];
    if (!permits_decode(env, &permits, record->text[0])) {
        permits_free(env, &permits);
        return false;
    }
    bool keeps_all = is_admin || (!user->is_admin && permits_include(&permits, &user->permits));
    if (!keeps_all) logins_evict(&user->logins, "a right was taken from the user");
    replace_text(env, &user->home, record->text[1]);
    permits_free(env, &user->permits);
    user->permits = permits;
    user->is_admin = is_admin;
    return true;
}

static bool apply_to_user(struct object *object, const struct record *record) {
    struct user *user = CONTAINER_OF(object, struct user, object);
    switch (record->type) {
    case USER_PASSWORD: return apply_password(user, record);
    case USER_RIGHTS: return apply_rights(user, record);
    case USER_DELETE: destroy(user); return true;
    case USER_ADD_WARRANT: return warrant_apply_create(user->users, user, record);
    default: return false;
    }
}

static void save(struct unit *unit, struct store *store) {
    struct user *user = CONTAINER_OF(unit, struct user, object.unit);
    slice secret = {(const char *)user->secret, sizeof user->secret};
    store_save(store, OBJECT_USERS, RECORD(USERS_ADD, {user->object.id}, {user_name(user)}));
    store_save(store, user->object.id, RECORD(USER_PASSWORD, {0}, {user->password, secret}));
    store_save(store, user->object.id, RECORD(USER_RIGHTS, {user->is_admin}, {user->permits.encoded, user->home}));
}

static const struct unit_class user_class = {.save = save, .apply = apply_to_user};

/* Until a record gives it a secret, it has one that nobody knows. */
static void welcome(struct users *users, struct user *user) {
    user->users = users;
    list_init(&user->logins);
    list_init(&user->warrants);
    randombytes_buf(user->secret, sizeof user->secret);
    logins_evict(&users->guests, "the broker now has users");
}

static bool apply(struct object *object, const struct record *record) {
    struct users *users = CONTAINER_OF(object, struct users, object);
    if (record->type == USER_ADD_WARRANT) return warrant_apply_create(users, NULL, record);
    struct hashed name = hash_name(env_of(users), record->text[0]);
    if (record->type != USERS_ADD || !object_id_is_free(users->store, record->word[0]) ||
        map_find(&users->by_name, name))
        return false;
    struct user *user = MAP_ADD(env_of(users), &users->by_name, name, struct user);
    object_begin(users->store, &user->object, &user_class, record->word[0]);
    welcome(users, user);
    return true;
}

static const struct unit_class users_class = {.apply = apply};

void users_init(struct users *users, struct store *store) {
    *users = (struct users){.store = store};
    list_init(&users->guests);
    list_init(&users->ownerless_warrants);
    object_begin(store, &users->object, &users_class, OBJECT_USERS);
}

void users_free(struct users *users) {
    if (users->checker) checker_free(users->checker);
    if (users->configured) free_user(users->configured, "");
    MAP_DRAIN (user, &users->by_name, struct user) destroy(user);
    LIST_EACH (warrant, &users->ownerless_warrants, struct warrant, link) warrant_destroy(warrant);
    mem_free(env_of(users), users->token_key.ptr);
    mem_free(env_of(users), users->token_public_key.ptr);
    object_end(users->store, &users->object);
}

static void configure_admin(struct users *users, slice name, slice password) {
    struct env *env = env_of(users);
    struct user *user = users->configured;
    if (user && slice_equal(user_name(user), name) && slice_equal(user->password, password)) return;
    if (user) free_user(user, "the settings of the user were changed");
    users->configured = NULL;
    if (name.len == 0) return;
    struct user *hidden = user_find(users, name);
    if (hidden) logins_evict(&hidden->logins, "the settings now define the user");
    users->configured = user = mem_zalloc(env, sizeof *user + name.len);
    slice_copy((char *)(user + 1), name);
    user->node = node_for(hash_name(env, (slice){(const char *)(user + 1), name.len}));
    user->password = mem_copy(env, password);
    user->is_admin = true;
    welcome(users, user);
}

static void configure_keys(struct users *users, const struct users_options *options) {
    if (slice_equal(users->token_key, options->token_key) &&
        slice_equal(users->token_public_key, options->token_public_key))
        return;
    replace_text(env_of(users), &users->token_key, options->token_key);
    replace_text(env_of(users), &users->token_public_key, options->token_public_key);
    MAP_EACH (user, &users->by_name, struct user) logins_evict_tokens(&user->logins, "the key of tokens was changed");
    if (users->configured) logins_evict_tokens(&users->configured->logins, "the key of tokens was changed");
}

void users_configure(struct users *users, const struct users_options *options) {
    struct buf password = {0};
    password_keep(env_of(users), &password, PASSWORD_PLAIN, options->password);
    configure_admin(users, slice_of(options->name ? options->name : ""), buf_slice(&password));
    buf_free(env_of(users), &password);
    configure_keys(users, options);
}

struct user *user_find(const struct users *users, slice name) {
    if (users->configured && slice_equal(user_name(users->configured), name)) return users->configured;
    return MAP_FIND(&users->by_name, hash_name(env_of(users), name), struct user);
}

bool user_name_is_sound(slice name, struct fault *fault) {
    bool is_plain = name.len > 0 && name.len <= USER_NAME_MAX && is_utf8(name);
    for (size_t i = 0; is_plain && i < name.len; i++) is_plain = (uint8_t)name.ptr[i] >= ' ' && name.ptr[i] != 0x7f;
    return is_plain ||
           fail(fault, "a user's name takes 1 to %d bytes of UTF-8, with no control character", USER_NAME_MAX);
}

bool user_check_name(const struct users *users, slice name, struct fault *fault) {
    const struct user *user = user_find(users, name);
    if (!user_name_is_sound(name, fault)) return false;
    if (user && user == users->configured)
        return fail(fault, "the user '%.*s' comes from the setting auth.user; change it there", SHOWN(name));
    return user || users->by_name.count < USERS_MAX || fail(fault, "there may be %d users", USERS_MAX);
}

bool user_is_last_admin(const struct user *user) {
    if (!user->is_admin || user->users->configured) return false;
    MAP_EACH (other, &user->users->by_name, struct user)
        if (other != user && other->is_admin) return false;
    return true;
}

struct user *user_open(struct users *users, slice name) {
    if (user_find(users, name)) return user_find(users, name);
    store_change(users->store, &users->object, RECORD(USERS_ADD, {object_new_id(users->store)}, {name}));
    struct user *user = user_find(users, name);
    user_set_password(user, S(""));
    return user;
}

void user_set_password(struct user *user, slice password) {
    char secret[USER_SECRET_SIZE];
    randombytes_buf(secret, sizeof secret);
    store_change(user->users->store, &user->object, RECORD(USER_PASSWORD, {0}, {password, {secret, sizeof secret}}));
}

static void tell_links(const struct user *user) {
    struct abroad *abroad = CONTAINER_OF(user->users, struct broker, users)->abroad;
    if (abroad) abroad->granted(abroad, user_name(user));
}

void user_set_rights(struct user *user, bool is_admin, slice home, slice encoded_permits) {
    if (is_admin != user->is_admin || !slice_equal(encoded_permits, user->permits.encoded)) tell_links(user);
    store_change(user->users->store, &user->object, RECORD(USER_RIGHTS, {is_admin}, {encoded_permits, home}));
}

bool user_grant(struct user *user, const struct permit *permit, struct fault *fault) {
    struct env *env = env_of(user->users);
    struct buf encoded = {0};
    size_t kept = 0;
    if (!permit_check(env, permit, fault)) return false;
    for (size_t i = 0; i < user->permits.count; i++) {
        if (permit_same_names(&user->permits.at[i], permit)) continue;
        permit_encode(env, &encoded, &user->permits.at[i]);
        kept++;
    }
    if (permit->rights) permit_encode(env, &encoded, permit);
    bool is_sound =
        permit->rights
            ? kept < PERMITS_PER_USER || fail(fault, "a user may have %d grants", PERMITS_PER_USER)
            : kept < user->permits.count || fail(fault, "the user has no grant on '%.*s' in '%.*s' to remove",
                                                 SHOWN(permit->pattern), SHOWN(permit->space));
    if (is_sound) user_set_rights(user, user->is_admin, user->home, buf_slice(&encoded));
    buf_free(env, &encoded);
    return is_sound;
}

void user_delete(struct user *user) {
    tell_links(user);
    store_change(user->users->store, &user->object, RECORD(USER_DELETE));
}
