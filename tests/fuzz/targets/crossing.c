/* crossing.c: what one protocol lets in, the others convert. record.py knows this order. */
#include "fuzz.h"

FUZZ(input) {
    const struct entrance entrances[] = {
        ENTRANCE(resp_protocol, resp),   ENTRANCE(amqp_protocol, amqp), ENTRANCE(pulsar_protocol, pulsar, mend_pulsar),
        ENTRANCE(stomp_protocol, stomp), ENTRANCE(mqtt_protocol, mqtt), ENTRANCE(http_protocol, http),
    };
    session_run(input, entrances, COUNT_OF(entrances));
}
