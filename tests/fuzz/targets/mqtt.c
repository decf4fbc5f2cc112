#include "fuzz.h"

FUZZ(input) { session_run(input, &(struct entrance)ENTRANCE(mqtt_protocol, mqtt), 1); }
