/* activemq.h: the networkConnectors of an activemq.xml, as settings for links. */
#pragma once

#include "base/buf.h"

/* Adds INI to `out`, with comments for what it cannot carry over. */
bool activemq_translate(struct env *env, slice xml, struct buf *out, struct fault *fault);
