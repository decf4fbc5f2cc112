#include "server/secrets.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/utf8.h"
#include "core/access/secrets.h"

enum { SECRET_FILE_MAX = 16 << 10 };

static bool drop_suffix(slice *text, const char *lowercase) {
    size_t len = strlen(lowercase);
    bool has_it = text->len > len && slice_is(slice_after(*text, text->len - len), lowercase);
    if (has_it) text->len -= len;
    return has_it;
}

bool setting_is_secret(slice name) {
    return drop_suffix(&name, ".secret") || slice_is(name, "auth.password") || slice_is(name, "auth.token_key") ||
           slice_is(name, "tls.key_password");
}

static bool read_file(struct config *config, slice name, const char *path, slice *content, struct fault *fault) {
    FILE *file = fopen(path, "re");
    if (!file) return fail(fault, "cannot read %.*s, %s: %s", SHOWN(name), path, strerror(errno));
    char *bytes = arena_alloc(&config->texts, SECRET_FILE_MAX + 1);
    *content = (slice){bytes, fread(bytes, 1, SECRET_FILE_MAX + 1, file)};
    int error = ferror(file) ? errno : 0;
    fclose(file);
    if (error) return fail(fault, "cannot read %.*s, %s: %s", SHOWN(name), path, strerror(error));
    return content->len <= SECRET_FILE_MAX ||
           fail(fault, "%.*s, %s, may take %d bytes", SHOWN(name), path, SECRET_FILE_MAX);
}

/* Without what an editor puts around one line of text. False if it is something else. */
static bool take_only_line(slice *content) {
    slice line = *content;
    take_byte_order_mark(&line);
    while (line.len > 0 && (line.ptr[0] == '\n' || line.ptr[0] == '\r')) line = slice_after(line, 1);
    while (line.len > 0 && (line.ptr[line.len - 1] == '\n' || line.ptr[line.len - 1] == '\r')) line.len--;
    for (size_t i = 0; i < line.len; i++)
        if ((uint8_t)line.ptr[i] < ' ') return false;
    if (is_utf8(line)) *content = line;
    return is_utf8(line);
}

bool secret_fetch(struct config *config, slice *name, slice *value, struct fault *fault) {
    slice given = *name, key = *name;
    bool is_file = drop_suffix(&key, "_file");
    if (!(is_file || drop_suffix(&key, "_env")) || !setting_is_secret(key)) return true;
    const char *source = arena_join(&config->texts, (slice[]){*value, S("\0")}, 2).ptr;
    *name = key;
    if (!is_file) {
        const char *text = getenv(source);
        *value = slice_of(text ? text : "");
        return value->len > 0 || fail(fault, "%.*s must name a variable that is set, and not empty", SHOWN(given));
    }
    return read_file(config, given, source, value, fault) &&
           (take_only_line(value) || slice_is(key, "auth.token_key") ||
            fail(fault, "%.*s, %s, must hold one line of text, saved as UTF-8", SHOWN(given), source));
}

bool auth_set(struct config *config, slice name, slice value, struct fault *fault) {
    struct users_options *options = &config->broker.users;
    struct fault why;
    if (slice_is(name, "auth.user")) {
        options->name = value.ptr;
        return user_name_is_sound(value, &why) || fail(fault, "auth.user: %s", why.text);
    }
    if (slice_is(name, "auth.password")) {
        options->password = value;
        return password_check_new(value, &why) || fail(fault, "auth.password: %s", why.text);
    }
    if (slice_is(name, "auth.token_key")) {
        options->token_key = value;
        if (memmem(value.ptr, value.len, "-----BEGIN", strlen("-----BEGIN")))
            return fail(fault, "auth.token_key is a shared secret; a key in PEM form goes in auth.token_public_key");
        return value.len >= TOKEN_KEY_MIN || fail(fault, "auth.token_key must have %d bytes or more", TOKEN_KEY_MIN);
    }
    if (slice_is(name, "auth.token_public_key"))
        return read_file(config, name, value.ptr, &options->token_public_key, fault) &&
               (token_check_public_key(options->token_public_key) ||
                fail(fault, "auth.token_public_key, %s, must hold a public key in PEM form", value.ptr));
    return fail(fault, "unknown setting '%.*s'; auth takes .user, .password, .token_key and .token_public_key",
                SHOWN(name));
}

bool auth_check(const struct config *config, struct fault *fault) {
    const struct users_options *options = &config->broker.users;
    return !options->name == !options->password.len ||
           fail(fault, "auth.user and auth.password (or auth.password_file, or auth.password_env) need each other");
}
