/* tls.c: from PEM files to OpenSSL's contexts. */
#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "net/handshake.h"

void tls_init(struct tls *tls, struct env *env, struct event_base *events) {
    *tls = (struct tls){.env = env, .events = events};
}

void tls_free(struct tls *tls) {
    if (tls->handshaker) handshaker_free(tls->handshaker);
    SSL_CTX_free(tls->serving);
    SSL_CTX_free(tls->calling);
    BIO_meth_free(tls->wire);
}

const char *tls_error(void) {
    unsigned long error = ERR_get_error();
    ERR_clear_error();
    const char *text = ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    return text ? text : "TLS failed";
}

/* Sessions are not resumed, so every connection is judged by the certificates of its day. */
static SSL_CTX *new_context(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context) return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20");
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                     SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static bool refuse_file(struct fault *fault, const char *setting, const char *path, const char *content) {
    bool is_unreadable = ERR_SYSTEM_ERROR(ERR_peek_error());
    const char *why = tls_error();
    if (is_unreadable) return fail(fault, "cannot read %s, %s: %s", setting, path, why);
    return fail(fault, "%s, %s, must hold %s in PEM form (%s)", setting, path, content, why);
}

struct unlocking {
    const char *password;
    bool was_asked;
};

/* OpenSSL would ask on the terminal. */
static int give_passphrase(char *to, int size, int writing, void *context) {
    (void)writing;
    struct unlocking *unlocking = context;
    slice password = slice_of(unlocking->password ? unlocking->password : "");
    unlocking->was_asked = true;
    return password.len > 0 && password.len <= (size_t)size ? (int)(slice_copy(to, password) - to) : -1;
}

static bool show_certificate(SSL_CTX *context, const struct tls_options *options, struct fault *fault) {
    const char *key = options->key ? options->key : options->certificate;
    struct unlocking unlocking = {options->key_password};
    SSL_CTX_set_default_passwd_cb(context, give_passphrase);
    SSL_CTX_set_default_passwd_cb_userdata(context, &unlocking);
    bool has_key = SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1;
    SSL_CTX_set_default_passwd_cb(context, NULL);
    if (unlocking.was_asked && !has_key)
        return fail(fault, "the key in %s has a passphrase, which tls.key_password must give", key);
    if (!has_key)
        return refuse_file(fault, options->key ? "tls.key" : "tls.certificate (as tls.key is not set)", key,
                           "a private key");
    if (SSL_CTX_use_certificate_chain_file(context, options->certificate) != 1)
        return refuse_file(fault, "tls.certificate", options->certificate, "a certificate");
    return SSL_CTX_check_private_key(context) == 1 ||
           fail(fault, "the key in %s is not that of the first certificate in %s", key, options->certificate);
}

static bool prepare_serving(SSL_CTX *context, const struct tls_options *options, struct fault *fault) {
    if (options->certificate && !show_certificate(context, options, fault)) return false;
    if (!options->client_ca) return true;
    if (SSL_CTX_load_verify_file(context, options->client_ca) != 1)
        return refuse_file(fault, "tls.client_ca", options->client_ca, "certificates");
    SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(options->client_ca));
    int insistence = options->client_certificate_optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | insistence, NULL);
    return true;
}

static bool prepare_calling(SSL_CTX *context, const struct tls_options *options, struct fault *fault) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    if (options->certificate && !show_certificate(context, options, fault)) return false;
    if (!options->ca)
        SSL_CTX_set_default_verify_dir(context); /* Unlike the bundle, it is read only as needed. */
    else if (SSL_CTX_load_verify_file(context, options->ca) != 1)
        return refuse_file(fault, "tls.ca", options->ca, "certificates");
    return true;
}

static bool make_contexts(struct tls *tls, const struct tls_options *options, struct fault *fault) {
    SSL_CTX *serving = new_context(TLS_server_method()), *calling = new_context(TLS_client_method());
    bool loaded = serving && calling
                      ? prepare_serving(serving, options, fault) && prepare_calling(calling, options, fault)
                      : fail(fault, "cannot set up TLS: %s", tls_error());
    ERR_clear_error();
    SSL_CTX_free(loaded ? tls->serving : serving);
    SSL_CTX_free(loaded ? tls->calling : calling);
    if (!loaded) return false;
    tls->serving = serving;
    tls->calling = calling;
    const X509 *own = SSL_CTX_get0_certificate(serving);
    if (own && X509_cmp_current_time(X509_get0_notAfter(own)) < 0)
        env_log(tls->env, LOG_WARNING, "the certificate in %s has expired", options->certificate);
    return true;
}

/* OpenSSL takes megabytes to start, which a broker without TLS need not spend. */
bool tls_load(struct tls *tls, const struct tls_options *options, struct fault *fault) {
    return !(options->certificate || options->ca || tls->calling) || make_contexts(tls, options, fault);
}

bool tls_prepare_to_call(struct tls *tls) {
    if (!tls->calling) make_contexts(tls, &(struct tls_options){0}, &(struct fault){""});
    return tls->calling && handshaker_start(tls);
}
