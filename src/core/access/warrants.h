/* warrants.h: who laid a *way*: a binding, a queue's dead-letter exchange or an exchange's alternate. Nobody checks the
 * messages that follow one, so it is judged again whenever that user's rights change.
 *
 * A way with no warrant is the broker's own. An administrator laid it, or it was open when its user was removed. */
#pragma once

#include "core/routing/exchange.h"

struct login;
struct user;
struct users;

struct warrant {
    struct object object;
    struct link link; /* Among its user's, or the ownerless ones. */
    struct users *users;
    struct user *user;  /* NULL if it is void, and has outlived its user. */
    struct object *way; /* A binding, or the destination that it leads on from. */
    bool is_void;
};

/* The login, which may be NULL, has just declared the way with all the rights that this takes. It answers for it from
 * now on, unless the way was the broker's own already. */
void way_vouch(struct object *way, const struct login *login, bool is_new);

static inline bool way_on_is_closed(const struct destination *from) { return from->warrant && from->warrant->is_void; }

/* Deletes each binding that would take the user round its rights, and closes or reopens the other ways. What has ended
 * is logged, and added to `ended`, if that is not NULL, as texts with a u16 length. */
void warrants_review(struct user *user, struct buf *ended);

/* For the core's own files. */
enum { USER_ADD_WARRANT = RECORD_OWN_FIRST + 3 }; /* {id, the way's id}; to `users` for an ownerless one */

bool warrant_apply_create(struct users *users, struct user *user, const struct record *record);
void warrants_disown(struct user *user);
void warrant_destroy(struct warrant *warrant); /* It may be NULL. */
