#include <sodium.h>

#include "core/access/secrets.h"

/* Argon2id with two passes over 19 MiB. */
enum { PASSES = 2, MEMORY = 19 << 20, SALT_SIZE = 4 };

_Static_assert(PASSWORD_HASH_MAX == crypto_pwhash_STRBYTES, "a hash must fit");

bool password_check_new(slice password, struct fault *fault) {
    if (password.len == 0 || password.len > PASSWORD_MAX || memchr(password.ptr, 0, password.len))
        return fail(fault, "a password takes 1 to %d bytes, none of them zero", PASSWORD_MAX);
    return !is_token(password) || fail(fault, "a password must not look like a token: eyJ, and then two dots");
}

void password_keep(struct env *env, struct buf *out, enum password_form form, slice bytes) {
    BUF_PUSH(env, out, char, (char)form);
    buf_add(env, out, bytes);
}

/* Returns the size of the digest. */
static size_t digest_as_rabbitmq(char form, const char *salt, slice password, unsigned char *digest) {
    unsigned char salted[SALT_SIZE + PASSWORD_MAX];
    slice_copy(mempcpy(salted, salt, SALT_SIZE), password);
    (form == PASSWORD_RABBITMQ_SHA256 ? crypto_hash_sha256 : crypto_hash_sha512)(digest, salted,
                                                                                 SALT_SIZE + password.len);
    return form == PASSWORD_RABBITMQ_SHA256 ? crypto_hash_sha256_BYTES : crypto_hash_sha512_BYTES;
}

void password_keep_as_rabbitmq(struct env *env, struct buf *out, slice password) {
    char kept[SALT_SIZE + crypto_hash_sha512_BYTES];
    randombytes_buf(kept, SALT_SIZE);
    digest_as_rabbitmq(PASSWORD_RABBITMQ_SHA512, kept, password, (unsigned char *)kept + SALT_SIZE);
    password_keep(env, out, PASSWORD_RABBITMQ_SHA512, (slice){kept, sizeof kept});
}

bool password_hash(slice password, char kept[PASSWORD_HASH_MAX]) {
    return sodium_init() >= 0 && crypto_pwhash_str(kept, password.ptr, password.len, PASSES, MEMORY) == 0;
}

static bool is_same(slice a, slice b) { return a.len == b.len && sodium_memcmp(a.ptr, b.ptr, a.len) == 0; }

static bool matches_quickly(char form, slice kept, slice password) {
    unsigned char digest[crypto_hash_sha512_BYTES];
    if (form == PASSWORD_PLAIN) return is_same(kept, password);
    if ((form != PASSWORD_RABBITMQ_SHA256 && form != PASSWORD_RABBITMQ_SHA512) || kept.len < SALT_SIZE) return false;
    size_t size = digest_as_rabbitmq(form, kept.ptr, password, digest);
    return is_same(slice_after(kept, SALT_SIZE), (slice){(const char *)digest, size});
}

/* The time of a miss must not tell whether there is such a user. */
bool password_matches(slice kept, slice password) {
    char text[PASSWORD_HASH_MAX] = "";
    if (password.len > PASSWORD_MAX) return false;
    if (kept.len > 0 && kept.len < sizeof text && kept.ptr[0] == PASSWORD_ARGON2) {
        slice_copy(text, kept);
        return sodium_init() >= 0 && crypto_pwhash_str_verify(text, password.ptr, password.len) == 0;
    }
    if (kept.len > 0 && matches_quickly(kept.ptr[0], slice_after(kept, 1), password)) return true;
    password_hash(password, text);
    return false;
}
