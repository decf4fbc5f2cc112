/* lists.h: what the two families of list commands share. */
#pragma once

#include "protocol/resp/collections.h"

/* If this returns false the handler must return: it is suspended, or has replied with an error. */
bool fetch_elements(struct client *client, struct deque *list, struct range range);
void reply_elements(struct client *client, struct deque *list, struct range range, bool backward);
