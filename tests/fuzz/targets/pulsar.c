#include "fuzz.h"

FUZZ(input) { session_run(input, &(struct entrance)ENTRANCE(pulsar_protocol, pulsar, mend_pulsar), 1); }
