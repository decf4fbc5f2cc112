#include "unit.h"

#include "core/selector/selector.h"

static struct letter sample_letter(struct env *env, struct buf *room) {
    struct buf headers = {0};
    const char *const texts[][2] = {
        {"n", "5"},        {"price", "2.50"}, {"colour", "red"}, {"flag", "true"},      {"word", "naïve"},
        {"quote", "it's"}, {"rate", "10%"},   {"x-key", "g1"},   {"with-dash", "dash"}, {"big", "9007199254740993"},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        add_text_field(env, &headers, slice_of(texts[i][0]), slice_of(texts[i][1]));
    add_integer_field(env, &headers, S("count"), 'I', -7);
    add_field(env, &headers, S("on"), (struct value){'t', S("\1")});
    add_field(env, &headers, S("table"), (struct value){'F'});
    struct properties properties = {
        {[HEADERS] = buf_slice(&headers), [PRIORITY] = S("\7"), [CORRELATION_ID] = S("c1"), [CONTENT_TYPE] = S("a/b")}};
    struct letter letter = {0};
    letter_set_properties(env, &letter, &properties, room);
    buf_free(env, &headers);
    return letter;
}

static bool matches(struct env *env, const char *before, const char *text, const char *after) {
    struct buf room = {0}, whole = {0};
    struct letter letter = sample_letter(env, &room);
    struct fault fault;
    buf_printf(env, &whole, "%s%s%s", before, text, after);
    struct selector *selector = selector_parse(env, buf_slice(&whole), &fault);
    if (!selector) print_error("%s: %s\n", text, fault.text);
    assert_non_null(selector);
    assert_true(slice_equal(selector_text(selector), buf_slice(&whole)));
    bool result = selector_matches_letter(selector, &letter);
    selector_free(selector);
    buf_free(env, &room);
    buf_free(env, &whole);
    return result;
}

/* Neither a condition that is unknown nor its opposite holds. */
static void check(struct env *env, const char *const *texts, bool holds, bool opposite_holds) {
    for (; *texts; texts++) {
        bool is_right = matches(env, "", *texts, "") == holds && matches(env, "NOT (", *texts, ")") == opposite_holds;
        if (!is_right) print_error("%s\n", *texts);
        assert_true(is_right);
    }
}

// clang-format off
static void true_conditions(void **state) {
    check(*state, (const char *[]){
        "n > 3", "n = '5'", "n = 5.0", "n <> 6", "n >= 5 and n <= 5", "price = 2.5", "price < 3", "colour < 's'",
        "1 + n * 2 = 11", "(1 + n) * 2 = 12", "n / 2 = 2.5", "n % 2 = 1", "10 - n - 1 = 4", "-count = +7", "n = 0x5",
        "n = 5L", "n = 50e-1", "count < -.5", "big > 9007199254740992", "9223372036854775807 + n > 0",
        "flag", "flag = TRUE", "on", "on = flag", "TRUE", "quote = 'it''s'", "\"with-dash\" = 'dash'",
        "n BETWEEN 5 AND 6 AND on", "n NOT BETWEEN 1 AND 4", "colour IN ('blue', 'red')", "n IN (4, 5)",
        "colour NOT IN ('blue')", "colour LIKE 'r%'", "colour LIKE '%e%d%'", "word LIKE 'na_ve'",
        "rate LIKE '%!%' ESCAPE '!'", "colour NOT LIKE '_'", "absent IS NULL", "table IS NOT NULL", "colour <> 5",
        "absent = 1 OR on", "on OR absent = 1", "on OR on AND FALSE", "NOT n = 6", "\tn\r\n=\n5 ", "Colour IS NULL",
        "JMSPriority = 7", "JMSCorrelationID = 'c1'", "JMSDeliveryMode = 'PERSISTENT'", "JMSXGroupID = 'g1'",
        "JMSType IS NULL", "JMSExpiration = 0", "JMSTimestamp > 0", "\"content-type\" = 'a/b'", NULL}, true, false);
}

static void false_conditions(void **state) {
    check(*state, (const char *[]){
        "n > 5", "n = '05'", "colour = 'RED'", "colour > 3", "table = 1", "FALSE", "n BETWEEN 6 AND 4", "n IS NULL",
        "colour LIKE 'r'", "colour LIKE 'red_'", "word LIKE 'na__ve'", "colour LIKE '%!%' ESCAPE '!'", "count LIKE '%'",
        "absent = 1 AND FALSE", "FALSE AND absent = 1", "colour IN ('re')", "0 / 0 = 0", "n % 0 = 0", NULL}, false, true);
}

static void unknown_conditions(void **state) {
    check(*state, (const char *[]){
        "absent = 1", "absent <> 1", "absent", "colour", "absent + 1 > 0", "colour * 2 = 0", "n = NULL",
        "absent IN ('a')", "absent LIKE '%'", "absent BETWEEN 1 AND 2", "absent = 1 AND on", "on AND absent = 1",
        "absent = 1 OR FALSE", "FALSE OR absent = 1", NULL}, false, false);
}
// clang-format on

static void check_refusal(struct env *env, slice text, const char *cause) {
    struct fault fault;
    assert_null(selector_parse(env, text, &fault));
    if (!strstr(fault.text, cause)) print_error("%.*s: %s\n", SHOWN(text), fault.text);
    assert_non_null(strstr(fault.text, cause));
}

static void faults_are_named(void **state) {
    const char *const cases[][2] = {
        {"", "expected a name or a value, at its end"},
        {"a = = 1", "at character 5 (= 1)"},
        {"a = 'b", "a quote is not closed"},
        {"(a = 1", "expected )"},
        {"a = 1 b", "expected an operator"},
        {"a != 1", "this character has no meaning"},
        {"a = 1x", "a number is malformed"},
        {"a + 1", "where a condition should"},
        {"a = 1 AND 'b'", "where a condition should"},
        {"a LIKE b", "expected a string"},
        {"a LIKE 'b' ESCAPE ''", "one ASCII character"},
        {"a NOT 1", "expected LIKE, IN or BETWEEN"},
        {"a IN ()", "expected a name or a value"},
        {"a BETWEEN 1 OR 2", "the AND of BETWEEN"},
        {"a IS 1", "expected NULL"},
        {"XPATH '//a'", "XPATH"},
        {"JMSRedelivered", "cannot select by this name"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) check_refusal(*state, slice_of(cases[i][0]), cases[i][1]);
}

static const char *repeated(struct env *env, struct buf *out, const char *text, size_t count) {
    buf_clear(out);
    while (count-- > 0) buf_printf(env, out, "%s", text);
    *buf_reserve(env, out, 1) = '\0';
    return out->data;
}

static void length_and_depth_are_limited(void **state) {
    struct env *env = *state;
    struct buf text = {0}, closers = {0};
    assert_true(matches(env, repeated(env, &text, "n = 0 OR ", 3000), "n = 5", ""));
    assert_true(matches(env, repeated(env, &text, "(", SELECTOR_DEPTH_MAX), "n = 5",
                        repeated(env, &closers, ")", SELECTOR_DEPTH_MAX)));
    const char *const deepening[] = {"(", "NOT ", "-", "1 + "};
    for (size_t i = 0; i < COUNT_OF(deepening); i++)
        check_refusal(env, slice_of(repeated(env, &text, deepening[i], 5000)), "nested more than 100 deep");
    check_refusal(env, slice_of(repeated(env, &text, " ", SELECTOR_TEXT_MAX + 1)), "may have 32768");
    buf_free(env, &text);
    buf_free(env, &closers);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(true_conditions), TEST(false_conditions), TEST(unknown_conditions),
                                       TEST(faults_are_named), TEST(length_and_depth_are_limited)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
