#include "base/utf8.h"

#include <jansson.h>

#include "unit.h"

/* Four bytes from the edges of every range, at each place in ASCII text, whole and cut in two. */
static void it_agrees_with_jansson(void **state) {
    (void)state;
    const slice edges = S("\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5");
    for (size_t n = 0; n < edges.len * edges.len * edges.len * edges.len; n++) {
        char bytes[101];
        memset(bytes, 'a', sizeof bytes);
        for (size_t i = 0, rest = n; i < 4; i++, rest /= edges.len)
            bytes[n % (sizeof bytes - 3) + i] = edges.ptr[rest % edges.len];
        slice text = {bytes, sizeof bytes};
        json_t *json = json_stringn(text.ptr, text.len);
        assert_int_equal(is_utf8(text), json != NULL);
        struct utf8_check check = {0};
        size_t cut = n % sizeof bytes;
        assert_int_equal(utf8_feed(&check, (slice){bytes, cut}) && utf8_feed(&check, slice_after(text, cut)) &&
                             !check.missing,
                         json != NULL);
        json_decref(json);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(it_agrees_with_jansson)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
