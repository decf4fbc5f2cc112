/* form.h: reading a JSON object that a client sent. The first thing that is wrong is kept in `fault`, and the readers
 * go on giving defaults, so a caller reads all its members and asks once. Null counts as absent. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/text.h"
#include "core/format/fields.h"

struct login;

struct form {
    json_t *json;        /* Borrowed. */
    struct arena *arena; /* Tables and decoded bytes go here. */
    struct fault *fault; /* It starts empty. */
    struct login *login; /* Whose rights an operation checks; NULL if they need no checking. */
};

static inline bool form_is_sound(const struct form *form) { return !form->fault->text[0]; }

static inline slice slice_of_json(const json_t *string) {
    return (slice){json_string_value(string), json_string_length(string)};
}

json_t *parse_json(slice text, struct fault *fault); /* The caller frees it. A byte-order mark is passed over. */

bool form_fail(const struct form *form, const char *format, ...) PRINTF_LIKE(2);
bool form_allows(const struct form *form, const char *names); /* It is an object, with no members but these. */

json_t *form_member(const struct form *form, const char *name);
slice form_text(const struct form *form, const char *name); /* A NULL pointer if it is absent. */
slice form_short_text(const struct form *form, const char *name);
slice form_name(const struct form *form, const char *name); /* A short text that must be there. */
slice form_base64(const struct form *form, const char *name);
bool form_flag(const struct form *form, const char *name, bool fallback);
int64_t form_integer(const struct form *form, const char *name, int64_t fallback, int64_t lowest, int64_t highest);
slice form_table(const struct form *form, const char *name); /* As fields; a NULL pointer if it is absent. */
slice form_as_table(const struct form *form, const char *name, json_t *object); /* `name` is for the fault. */
