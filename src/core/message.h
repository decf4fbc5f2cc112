/* message.h: a message keeps the encoding that it arrived in, so that its own protocol sends it on without decoding. */
#pragma once

/* These numbers are on disk. */
enum encoding {
    ENCODING_BODY,   /* Just a body. */
    ENCODING_FIELDS, /* Names and values in turn, as a RESP array of bulk strings. */
};
