#include <jansson.h>
#include <jwt.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sodium/utils.h>
#include <stdlib.h>

#include "core/access/secrets.h"

/* What is between its two dots, or a NULL pointer. */
static slice payload_of(slice token) {
    if (token.len < 3 || memcmp(token.ptr, "eyJ", 3) != 0) return (slice){0};
    const char *first = memchr(token.ptr, '.', token.len), *last = memrchr(token.ptr, '.', token.len);
    return first != last ? slice_between(first + 1, last) : (slice){0};
}

bool is_token(slice secret) { return payload_of(secret).ptr; }

static bool read_time(const json_t *claim, uint64_t *ms) {
    if (json_is_number(claim)) *ms = (uint64_t)(MIN(MAX(json_number_value(claim), 0), 0x1p50) * 1000);
    return !claim || json_is_number(claim);
}

bool token_read(slice token, struct token_claims *claims) {
    slice payload = payload_of(token);
    unsigned char text[TOKEN_MAX];
    size_t len;
    *claims = (struct token_claims){.until_ms = NEVER};
    if (token.len > TOKEN_MAX || memchr(token.ptr, 0, token.len) ||
        sodium_base642bin(text, sizeof text, payload.ptr, payload.len, NULL, &len, NULL,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING) < 0)
        return false;
    json_t *json = json_loadb((const char *)text, len, JSON_REJECT_DUPLICATES, NULL);
    const char *subject = json_string_value(json_object_get(json, "sub"));
    bool is_sound = subject && strlen(subject) < sizeof claims->subject &&
                    read_time(json_object_get(json, "nbf"), &claims->from_ms) &&
                    read_time(json_object_get(json, "exp"), &claims->until_ms);
    if (is_sound) slice_copy(claims->subject, slice_of(subject));
    json_decref(json);
    return is_sound;
}

/* A token names its own algorithm, which must be of the key's kind: anyone could use a public key as a shared one. */
static bool is_signed_with(const char *token, slice key, bool is_shared) {
    jwt_t *jwt = NULL;
    if (key.len == 0 || jwt_decode(&jwt, token, (const unsigned char *)key.ptr, (int)key.len) != 0) return false;
    jwt_alg_t algorithm = jwt_get_alg(jwt);
    jwt_free(jwt);
    return algorithm != JWT_ALG_NONE &&
           is_shared == (algorithm == JWT_ALG_HS256 || algorithm == JWT_ALG_HS384 || algorithm == JWT_ALG_HS512);
}

bool token_is_signed(const char *token, const struct token_keys *keys) {
    return is_signed_with(token, keys->own, true) || is_signed_with(token, keys->shared, true) ||
           is_signed_with(token, keys->public, false);
}

bool token_check_public_key(slice pem) {
    BIO *in = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    EVP_PKEY *key = in ? PEM_read_bio_PUBKEY(in, NULL, NULL, "") : NULL;
    bool is_key = key != NULL;
    EVP_PKEY_free(key);
    BIO_free(in);
    ERR_clear_error();
    return is_key;
}

bool token_make(struct env *env, struct buf *out, slice subject, slice key, uint64_t until_ms) {
    struct token_claims claims = {""};
    jwt_t *jwt = NULL;
    slice_copy(claims.subject, subject);
    bool is_ready = jwt_new(&jwt) == 0 && jwt_add_grant(jwt, "sub", claims.subject) == 0 &&
                    (until_ms == NEVER || jwt_add_grant_int(jwt, "exp", (long)howmany(until_ms, 1000)) == 0) &&
                    jwt_set_alg(jwt, JWT_ALG_HS256, (const unsigned char *)key.ptr, (int)key.len) == 0;
    char *text = is_ready ? jwt_encode_str(jwt) : NULL;
    if (text) buf_add(env, out, slice_of(text));
    free(text);
    jwt_free(jwt);
    return buf_len(out) > 0;
}
