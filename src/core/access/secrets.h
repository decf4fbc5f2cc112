/* secrets.h: passwords as they are kept, and tokens. What takes no `env` may run on any thread. */
#pragma once

#include "base/buf.h"

enum { PASSWORD_MAX = 1024, TOKEN_MAX = 16 << 10, PASSWORD_HASH_MAX = 128, TOKEN_KEY_MIN = 32 };

/* A kept password's first byte, which is on disk. RabbitMQ's are a salt of 4 bytes, and then the digest of the salt
 * followed by the password. */
enum password_form {
    PASSWORD_ARGON2 = '$',
    PASSWORD_RABBITMQ_SHA256 = '2',
    PASSWORD_RABBITMQ_SHA512 = '5',
    PASSWORD_PLAIN = 'p', /* Never stored. */
};

/* passwords.c */
bool password_check_new(slice password, struct fault *fault);
void password_keep(struct env *env, struct buf *out, enum password_form form, slice bytes);
void password_keep_as_rabbitmq(struct env *env, struct buf *out, slice password); /* It takes no time. */
bool password_hash(slice password, char kept[PASSWORD_HASH_MAX]);                 /* Slow. False for want of memory. */
bool password_matches(slice kept, slice password);                                /* Slow, and a miss always is. */

/* tokens.c: JSON Web Tokens. */
struct token_claims {
    char subject[256];
    uint64_t from_ms, until_ms;
};

struct token_keys {
    slice own, shared, public; /* The last is in PEM form. Any may be empty. */
};

bool is_token(slice secret);
bool token_read(slice token, struct token_claims *claims); /* Its signature is not looked at. */
bool token_is_signed(const char *token, const struct token_keys *keys);
bool token_check_public_key(slice pem);
bool token_make(struct env *env, struct buf *out, slice subject, slice key, uint64_t until_ms /* or NEVER */);
