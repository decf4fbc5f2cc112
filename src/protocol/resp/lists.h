/* lists.h: what the two families of list commands share. */
#pragma once

#include "protocol/resp/command.h"

void list_changed(struct key *key); /* Deletes the key if its list is now empty. */
void reply_elements(struct client *client, struct deque *list, size_t first, size_t count, bool backward);
