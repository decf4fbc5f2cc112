/* One event, three services. Each has a subscription of its own, so each gets every order, at its own pace.
 * With a folder as its argument the orders are kept there, and `weir serve --data FOLDER` can look at them. */
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

#define TOPIC "order.created"

enum { SERVICES = 3, ORDERS = 3 };

static void check(weir_status status) {
    if (status == WEIR_OK) return;
    fprintf(stderr, "orders: %s\n", weir_error());
    exit(1);
}

/* Shipping fails once, and gets that order again. The others do not. */
static bool handle(void *service, const weir_delivery *order) {
    bool fails =
        strcmp(service, "shipping") == 0 && strcmp(order->message.key.data, "order-2") == 0 && order->attempt == 1;
    printf("%s %s %s\n", (char *)service, fails ? "failed on" : "handled", order->message.key.data);
    return !fails;
}

int main(int argc, char **argv) {
    char *services[SERVICES] = {"inventory", "notification", "shipping"};
    weir_consumer *consumers[SERVICES];
    weir *broker;
    check(weir_open(&(weir_options){.data = argc > 1 ? argv[1] : NULL}, &broker));
    check(weir_topic_create(broker, TOPIC, 0));
    for (int i = 0; i < SERVICES; i++) {
        check(weir_subscribe(broker, TOPIC, services[i], &consumers[i]));
        check(weir_on_message(consumers[i], handle, services[i]));
    }

    for (int number = 1; number <= ORDERS; number++) {
        char key[32], body[64];
        snprintf(key, sizeof key, "order-%d", number);
        snprintf(body, sizeof body, "{\"order\": %d, \"item\": \"coffee\"}", number);
        weir_header type = {weir_text("content-type"), weir_text("application/json")};
        check(weir_publish(broker, TOPIC, &(weir_message){weir_text(body), weir_text(key), &type, 1}, WEIR_FOREVER));
    }

    check(weir_drain(broker, TOPIC, NULL, WEIR_FOREVER));
    for (int i = 0; i < SERVICES; i++) weir_consumer_close(consumers[i]);
    check(weir_close(broker));
    return 0;
}
