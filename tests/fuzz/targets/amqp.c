#include "fuzz.h"

FUZZ(input) { session_run(input, &(struct entrance)ENTRANCE(amqp_protocol, amqp), 1); }
