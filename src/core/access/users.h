/* users.h: who may use the broker. While there is nobody, and it listens on loopback only, anyone may do anything.
 *
 * Whenever a user loses a right, a password or its existence, all its logins are evicted. So what was allowed when a
 * subscription began stays allowed for as long as that lasts, and no delivery needs a check. */
#pragma once

#include "core/access/permits.h"
#include "store/object.h"

enum { USERS_MAX = 100000, USER_NAME_MAX = 255, USER_SECRET_SIZE = 32 };

struct users_options {
    const char *name; /* Of an administrator who is not stored, or NULL. */
    slice password;
    slice token_key, token_public_key; /* For tokens that others have signed. */
};

struct user {
    struct object object;
    struct map_node node;
    struct users *users;
    slice password;                   /* See passwords.h. Empty if it has none. */
    uint8_t secret[USER_SECRET_SIZE]; /* It signs the user's tokens, and changes with the password. */
    bool is_admin;                    /* It has every right, and manages the broker. */
    slice home;                       /* The namespace for protocols that name none; empty for the default. */
    struct permits permits;
    struct link logins, warrants;
};

struct users {
    struct object object;
    struct store *store;
    struct map by_name;
    struct user *configured; /* From the options. It hides a stored user of its name. */
    slice token_key, token_public_key;
    bool stays_shut; /* Even with no users. The owner sets it, before the first login. */
    bool has_relays; /* Whoever seems to be on this machine may have been passed on from anywhere. */
    struct link guests, ownerless_warrants;
    struct checker *checker; /* See checker.h. NULL until it is needed. */
};

/* Before store_recover; and after store_stop, once every login has ended. */
void users_init(struct users *users, struct store *store);
void users_free(struct users *users);
void users_configure(struct users *users, const struct users_options *options); /* Nothing is borrowed. */

static inline bool users_exist(const struct users *users) { return users->by_name.count > 0 || users->configured; }

static inline bool users_admit_anyone(const struct users *users) { return !users_exist(users) && !users->stays_shut; }

static inline slice user_name(const struct user *user) { return node_name(&user->node); }

struct user *user_find(const struct users *users, slice name);
bool user_name_is_sound(slice name, struct fault *fault);
bool user_check_name(const struct users *users, slice name, struct fault *fault); /* Whether user_open may follow. */
bool user_is_last_admin(const struct user *user);

/* Not for the configured one. A new user has no password and no rights. When its rights have been changed, call
 * warrants_review. */
struct user *user_open(struct users *users, slice name);
void user_set_password(struct user *user, slice password);
void user_set_rights(struct user *user, bool is_admin, slice home, slice encoded_permits);
bool user_grant(struct user *user, const struct permit *permit, struct fault *fault); /* Replaces its like. */
void user_delete(struct user *user);
