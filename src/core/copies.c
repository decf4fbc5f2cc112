#include "core/copies.h"

#include "core/subscription.h"

enum { NOTE_NAME_SIZE = 13 };

static slice note_name(const struct subscription *subscription, char room[NOTE_NAME_SIZE]) {
    return slice_between(room, put_be(slice_copy(room, S("copy ")), subscription->object.id, 8));
}

struct note *copy_note(const struct subscription *subscription) {
    char name[NOTE_NAME_SIZE];
    return note_find(subscription->topic, note_name(subscription, name));
}

struct note *copy_note_write(struct subscription *subscription, slice text) {
    char name[NOTE_NAME_SIZE];
    note_write(subscription->topic, note_name(subscription, name), text);
    return copy_note(subscription);
}

void subscription_adopt(struct subscription *subscription) {
    struct note *note = copy_note(subscription);
    if (note) note_delete(note);
}
