#include "tests/unit/unit.h"

#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/settings_loader.h"

struct reader {
    const char *name;
    struct texts topics;
    uint64_t attempts;
    uint64_t delay_ms;
    double multiplier;
    int order;
};

struct disk {
    const char *path;
    uint64_t size;
    bool lasts;
    struct texts users;
};

struct sample {
    const char *app;
    const char *token;
    struct disk disk;
    struct properties client;
    struct groups readers;
};

static int refuse_bad(const char *name, const char *value, struct error *err)
{
    if (strncmp(value, "bad", 3) == 0)
        return error_set(err, ERROR_INVALID, "\"%.20s\" does not suit %s", value, name);
    return 0;
}

static int check_reader(const void *fields, struct error *err)
{
    const struct reader *reader = fields;

    return reader->attempts == 13 ? error_set(err, ERROR_INVALID, "an unlucky reader") : 0;
}

static const struct setting reader_rows[] = {
    {"name", SETTING_TEXT, offsetof(struct reader, name), .required = true},
    {"topics", SETTING_TEXTS, offsetof(struct reader, topics), .required = true,
     .check = refuse_bad},
    {"retry.attempts", SETTING_COUNT, offsetof(struct reader, attempts), "8", "1", "100"},
    {"retry.delay", SETTING_DURATION, offsetof(struct reader, delay_ms), "5s", .max = "1h"},
    {"retry.multiplier", SETTING_FACTOR, offsetof(struct reader, multiplier), "2", "1"},
    {"order", SETTING_CHOICE, offsetof(struct reader, order), "key",
     .choices = (const char *const[]){"key", "partition", "none", NULL}},
    {0},
};
static const struct setting_table reader_table = {reader_rows, sizeof(struct reader), check_reader};

static const struct setting disk_rows[] = {
    {"path", SETTING_TEXT, offsetof(struct disk, path), "./data"},
    {"max_size", SETTING_SIZE, offsetof(struct disk, size), "1GiB"},
    {"lasts", SETTING_FLAG, offsetof(struct disk, lasts), "true"},
    {"users", SETTING_TEXTS, offsetof(struct disk, users), "root"},
    {0},
};
static const struct setting_table disk_table = {disk_rows, sizeof(struct disk)};

static const struct setting sample_rows[] = {
    {"app", SETTING_TEXT, offsetof(struct sample, app)},
    {"token", SETTING_SECRET, offsetof(struct sample, token), .check = refuse_bad},
    {"disk", SETTING_GROUP, offsetof(struct sample, disk), .table = &disk_table},
    {"client", SETTING_PROPERTIES, offsetof(struct sample, client), .check = refuse_bad},
    {"readers", SETTING_GROUPS, offsetof(struct sample, readers), .table = &reader_table},
    {0},
};
static const struct setting_table sample_table = {sample_rows, sizeof(struct sample)};

#define TWO_READERS "readers:\n- {name: a, topics: [t]}\n- {name: a.b, topics: [u, v]}\n"

struct loading {
    struct settings_loader *loader;
    struct sample sample;
    struct error err;
};

static void loading_free(struct loading *loading)
{
    settings_loader_free(loading->loader);
}

/* `assignments` have a ";" between them. */
static int load(struct loading *loading, struct bytes yaml, const char *assignments)
{
    loading->loader = settings_loader_new();
    if (settings_add_yaml(loading->loader, "f.yaml", yaml, &loading->err) < 0)
        return -1;
    for (struct bytes rest = bytes_of(assignments); rest.size > 0;) {
        CLEANUP(release_memory) char *assignment = bytes_to_text(bytes_split(&rest, ';'));

        if (settings_add_assignment(loading->loader, assignment, &loading->err) < 0)
            return -1;
    }
    return settings_fill(loading->loader, &sample_table, &loading->sample, &loading->err);
}

static void describe(const struct sample *sample, struct buffer *out)
{
    const struct reader *readers = sample->readers.items;

    buffer_printf(out, "app=%s disk=%s,%ju,%d", sample->app != NULL ? sample->app : "-",
                  sample->disk.path, (uintmax_t)sample->disk.size, sample->disk.lasts);
    for (size_t i = 0; i < sample->client.count; i++)
        buffer_printf(out, " %s=<%s>", sample->client.items[i].name, sample->client.items[i].value);
    for (const struct reader *at = readers; at < readers + sample->readers.count; at++) {
        buffer_printf(out, " %s:", at->name);
        for (size_t i = 0; i < at->topics.count; i++)
            buffer_printf(out, "%s/", at->topics.items[i]);
        buffer_printf(out, "%ju,%ju,%g,%d", (uintmax_t)at->attempts, (uintmax_t)at->delay_ms,
                      at->multiplier, at->order);
    }
}

static void assert_gives(const char *yaml, const char *assignments, const char *expected)
{
    CLEANUP(loading_free) struct loading loading = {0};
    CLEANUP(buffer_free) struct buffer found = {0};

    if (load(&loading, bytes_of(yaml), assignments) < 0)
        fail_msg("%s", loading.err.message);
    describe(&loading.sample, &found);
    if (strstr(buffer_text(&found), expected) == NULL)
        fail_msg("\"%s\" lacks \"%s\"", found.data, expected);
}

static void assert_refused(const char *yaml, const char *assignments, const char *expected)
{
    CLEANUP(loading_free) struct loading loading = {0};

    assert_int_equal(load(&loading, bytes_of(yaml), assignments), -1);
    assert_error_mentions(&loading.err, expected);
    assert_null(strstr(loading.err.message, "hunter2"));
}

static void what_is_left_out_gets_its_default(void **state)
{
    const char *const empties[] = {"",
                                   "\n# nothing\n",
                                   "---\n",
                                   "\xef\xbb\xbf",
                                   "{}",
                                   "disk:\n",
                                   "disk: {}\n",
                                   "disk: {path: ~}\n",
                                   "client:\nreaders:\n",
                                   "readers: []",
                                   "app:\n---\n"};

    for (size_t i = 0; i < COUNT_OF(empties); i++)
        assert_gives(empties[i], "", "app=- disk=./data,1073741824,1");
    assert_gives("readers: [{name: a, topics: t, retry: }]", "", " a:t/8,5000,2,0");
}

static size_t count_users(const char *yaml, const char *assignments)
{
    CLEANUP(loading_free) struct loading loading = {0};

    assert_int_equal(load(&loading, bytes_of(yaml), assignments), 0);
    return loading.sample.disk.users.count;
}

static void a_name_without_a_value_brings_back_the_defaults_of_all_below_it(void **state)
{
    const char *reader = "readers: [{name: a, topics: t, order: none, retry: {attempts: 3}}]";

    assert_gives("disk: {path: b, lasts: no}", "disk=;disk.max_size=1", "disk=./data,1,1");
    assert_gives(reader, "readers.a.retry=", " a:t/8,5000,2,2");
    assert_gives("client: {a: 1, b: 2}", "client=;client.c=3", ",1 c=<3>");
    assert_gives("client: {a.b: 1, ab: 2}", "client.a=", ",1 ab=<2>");
    assert_int_equal(count_users("disk: {users: }", ""), 1);
    assert_int_equal(count_users("disk: {users: [a, b]}", "disk.users="), 1);
    assert_int_equal(count_users("disk: {users: []}", ""), 0);
    assert_refused(reader, "readers.a.name=", "\"name\" is missing");
    assert_refused(reader, "readers.a=", "--set: readers.a: an item has no default");
}

static void the_order_of_names_in_a_file_says_nothing(void **state)
{
    assert_gives("readers.c.topics: w\n" TWO_READERS, "", " a.b:u/v/8,5000,2,0 c:w/");
    assert_gives("readers.a.order: none\n" TWO_READERS, "", " a:t/8,5000,2,2 a.b:");
    assert_gives("readers.a.topics: t\nreaders: {b: {topics: u}}", "", " a:t/8,5000,2,0 b:u/");
    assert_gives("readers.a.topics: t\nreaders:\n", "", " a:t/");
    assert_gives("disk.path: b\ndisk:\n", "", "disk=b,");
}

static void every_way_of_saving_a_file_gives_the_same_settings(void **state)
{
    const char *const forms[] = {
        "app: shop\ndisk:\n  max_size: 2kB\n  lasts: false\nclient:\n  a.b: c,d\n",
        "app: shop\r\ndisk:\r\n  max_size: 2kB\r\n\r\n  lasts: false\r\nclient:\r\n  a.b: c,d",
        "\xef\xbb\xbf"
        "app: shop\ndisk.max_size: 2 KB\ndisk.lasts: No\nclient.a.b: c,d\n",
        "app: ' shop '\ndisk: {max_size: 2000}\ndisk.lasts: OFF\nclient: {a: {b: [c, d]}}\n",
        "{\"app\": \"shop\", \"disk\": {\"max_size\": 2000, \"lasts\": false},\n"
        " \"client\": {\"a.b\": \"c,d\"}}",
    };

    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_gives(forms[i], "", "app=shop disk=./data,2000,0 a.b=<c,d>");
}

static void anchors_share_settings_and_what_is_spelled_out_wins(void **state)
{
    assert_gives("x-common: &common {topics: [t], order: None, retry: {attempts: 3, delay: 1s}}\n"
                 "readers:\n"
                 "- {<<: *common, name: a}\n"
                 "- {retry.attempts: 4, <<: [*common], name: b, order: partition}\n",
                 "", " a:t/3,1000,2,2 b:t/4,1000,2,1");
}

static void endless_and_enormous_aliases_are_refused(void **state)
{
    CLEANUP(buffer_free) struct buffer yaml = {0};

    assert_refused("client: &a {b: *a}", "", "alias of itself");
    assert_refused("client: &a {<<: *a}", "", "alias of itself");
    assert_refused("readers: &a [*a]", "", "alias of itself");
    buffer_printf(&yaml, "x-0: &a0 [t, t]\n");
    for (int i = 1; i < 28; i++)
        buffer_printf(&yaml, "x-%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    buffer_printf(&yaml, "readers: *a27\n");
    assert_refused(buffer_text(&yaml), "", "more than 20,000 values");
}

/* Neither file is closed, so one that was read to its end would be refused as broken YAML. */
static void a_file_past_a_limit_is_refused_before_it_is_read_whole(void **state)
{
    CLEANUP(buffer_free) struct buffer deep = {0};
    CLEANUP(buffer_free) struct buffer wide = {0};

    buffer_append_byte(&wide, '[');
    for (int i = 0; i < 50000; i++) {
        buffer_append_byte(&deep, '[');
        buffer_printf(&wide, "&a%d x,\n", i);
    }
    assert_refused(buffer_text(&deep), "", "line 1: this nests more than 32 deep");
    assert_refused(buffer_text(&wide), "", "more than 20,000 values");
}

static void a_name_that_is_set_twice_is_refused_with_both_lines(void **state)
{
    assert_refused("app: a\n\napp: b\n", "", "line 3: app is set twice, first in f.yaml, line 1");
    assert_refused("disk:\n  path: a\ndisk.path: b\n", "", "line 3: disk.path is set twice");
    assert_refused("client: {a.b: 1, a: {b: 2}}", "", "client.a.b is set twice");
    assert_refused(TWO_READERS "readers: []\n", "", "line 4: readers is set twice");
    assert_refused("app: a\n---\napp: b\n", "", "line 3: a second document");
}

static void an_unknown_name_is_refused_with_its_line_and_the_nearest(void **state)
{
    assert_refused("app: a\ndsik:\n  path: b\n", "",
                   "f.yaml, line 2: unknown setting \"dsik\": the nearest is \"disk\"");
    assert_refused("disk:\n  MaxSize: 1\n", "", "the nearest is \"disk.max_size\"");
    assert_refused("path: b\n", "", "the nearest is \"disk.path\"");
    assert_refused("reader: []\n", "", "the nearest is \"readers\"");
    assert_refused("readers:\n- name: a\n  attempts: 3\n", "",
                   "line 3: unknown setting \"readers.a.attempts\": the nearest is "
                   "\"readers.a.retry.attempts\"");
    assert_refused("", "cleint.a.b=1",
                   "--set: unknown setting \"cleint.a.b\": the nearest is \"client.a.b\"");
}

static void a_wrong_value_is_refused_with_its_line_and_the_cause(void **state)
{
    assert_refused("disk:\n  lasts: maybe\n", "", "line 2: disk.lasts: \"maybe\" is not true or");
    assert_refused("disk: /data\n", "",
                   "disk: this takes no value, but settings such as disk.path");
    assert_refused("app: [a]\n", "", "app: this takes one value");
    assert_refused("app: ''\n", "", "app: the value is empty");
    assert_refused("app: \"a\\0b\"\n", "", "zero byte");
    assert_refused("client: a\n", "", "client: this takes lines");
    assert_refused("readers:\n  name: a\n  topics: [t]\n", "", "each item starting with");
    assert_refused("readers:\n- name: a\n", "", "line 2: readers.a: \"topics\" is missing");
    assert_refused("readers:\n- topics: [t]\n", "", "readers.0: \"name\" is missing");
    assert_refused("readers:\n- name: a\n  topics:\n  - t\n  - bad\n", "",
                   "line 5: readers.a.topics");
    assert_refused(TWO_READERS, "readers.a.order=random", "not one of key, partition, none");
    assert_refused(TWO_READERS, "readers.a.retry=3", "such as readers.a.retry.attempts");
    assert_refused(TWO_READERS, "readers.a.retry.attempts=0", "too small: the least is 1");
    assert_refused(TWO_READERS, "readers.a.retry.attempts=-1", "not a whole number");
    assert_refused(TWO_READERS, "readers.a.retry.delay=61m", "too large: the most is 1h");
    assert_refused(TWO_READERS, "readers.a.retry.delay=30", "not a duration");
    assert_refused(TWO_READERS, "readers.a.retry.multiplier=nan", "not a number");
    assert_refused(TWO_READERS, "readers.1.retry.attempts=13", "line 3: readers.a.b: an unlucky");
}

static void broken_yaml_is_refused_with_its_line_and_a_remedy(void **state)
{
    assert_refused("disk:\n\tpath: a\n", "", "line 2: this is not valid YAML");
    assert_refused("disk:\n\tpath: a\n", "", "indent with spaces");
    assert_refused("disk: {path: ${HOME}}\n", "", "in quotes");
    assert_refused("app: a\n# caf\xe9 noir\n", "", "line 2");
    assert_refused("app: a\n# caf\xe9 noir\n", "", "save it as UTF-8");
    assert_refused("app:\xc2\xa0x\ndisk:\n", "", "no-break space");
    assert_refused("app:x\ndisk:\n", "", "a space after each colon");
    assert_refused("app=a\n", "", "\"name: value\"");
}

static void assignments_override_any_setting(void **state)
{
    assert_gives("app: a\ndisk: {path: b}", "app=x=y;disk.path=", "app=x=y disk=./data");
    assert_gives("client: {a: 1, b: 2}", "client.a=[::1]:9;client.b=", ",1 a=<[::1]:9>");
    assert_gives("", "client.a={x: #y", " a=<{x: #y>");
    assert_gives(TWO_READERS, "readers.a.order=none", " a:t/8,5000,2,2 a.b:u/v/8,5000,2,0");
    assert_gives(TWO_READERS, "readers.a.b.order=none", " a:t/8,5000,2,0 a.b:u/v/8,5000,2,2");
    assert_gives(TWO_READERS, "readers.1.retry.delay=1ms", " a.b:u/v/8,1,");
    assert_gives(TWO_READERS, "readers[1].topics[1]=w;readers[1].topics[2]=x", " a.b:u/w/x/");
    assert_gives(TWO_READERS, "readers.0.topics=x, y", " a:x/y/");
    assert_gives(TWO_READERS, "readers.0.topics=[x, 'y']", " a:x/y/");
    assert_gives(TWO_READERS, "readers.c.topics=x", ",0 c:x/");
    assert_gives(TWO_READERS, "readers=[{name: z, topics: [y]}]", ",1 z:y/");
    assert_gives("", "readers.0.name=n;readers.n.topics=t", ",1 n:t/");
    assert_gives("readers: {n: {topics: [t]}}", "", ",1 n:t/");
    assert_refused(TWO_READERS, "readers.3.name=d", "the list is not that long");
    assert_refused("", "app", "NAME=VALUE");
}

static void substituted_text_stays_text(void **state)
{
    setenv("TRICKY", "a: b\n- ${HOME} #'\" ", 1);
    setenv("EMPTY", "", 1);
    setenv("TOPICS", "t,u", 1);
    unsetenv("ABSENT");
    assert_gives("client:\n  a: x${TRICKY}y\n", "", " a=<xa: b\n- ${HOME} #'\" y>");
    assert_gives("client:\n  a: $${TRICKY} $$ $x\n", "", " a=<${TRICKY} $$ $x>");
    assert_gives("client:\n  a: ${ABSENT:-1}${EMPTY:-2}${TOPICS:-3}${EMPTY}\n", "", " a=<12t,u>");
    assert_gives("readers:\n- name: a\n  topics: ${TOPICS}\n", "", " a:t/u/");
    assert_gives("# ${ABSENT}\napp: ${ABSENT}\n", "app=b", "app=b");
    assert_refused("app: ${ABSENT}\n", "", "line 1: app: the environment variable ABSENT is not");
    assert_refused("token: ${EMPTY}\n", "", "token: the value is empty");
    assert_refused("${TOPICS}: a\n", "", "line 1: a name");
}

static void a_secret_file_is_read_without_what_an_editor_adds(void **state)
{
    char path[] = "/tmp/outrider-secret-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    CLEANUP(release_memory) char *yaml = text_format("client:\n  a: ${file:%s}\n", path);

    fputs("\xef\xbb\xbf p${A}ss \r\n", file);
    fclose(file);
    assert_gives(yaml, "", " a=< p${A}ss >");
    unlink(path);
    assert_refused(yaml, "", "No such file");
    assert_refused("app: ${file:/dev/zero}", "", "larger than the limit");
}

static void no_error_repeats_a_secret(void **state)
{
    setenv("SECRET", "bad-hunter2-and-much-more-than-an-error-quotes", 1);
    assert_refused("token: bad-hunter2\n", "", "token: \"...\" does not suit");
    assert_refused("client:\n  a: ${SECRET}\n", "", "\"${SECRET}\" does not suit");
    assert_refused("disk:\n  max_size: ${SECRET}\n", "", "\"${SECRET}\" is not a size");
    assert_refused("readers.a.topics: t,${SECRET}\n", "", "\"t,${SECRET}\" does not suit");
    assert_refused("tokne: hunter2\n", "", "the nearest is \"token\"");
    assert_refused("token: a${hunter2\n", "", "\"$${\"");
    assert_refused("token: a${hunter2!}\n", "", "\"$${\"");
    assert_refused("token: !hunter2\n", "", "needs quotes");
    assert_refused("token: *hunter2\n", "", "not valid YAML");
    assert_refused("client: {password=hunter2}\n", "", "after \"password\"");
    assert_refused("", "token hunter2=", "after \"token\"");
}

static void a_damaged_file_loads_or_is_refused_with_its_place(void **state)
{
    const char pieces[] = " \n\t:-[]{},&*<$\"'#.0a\xff";
    uint64_t seed = 1;

    for (int round = 0; round < 5000; round++) {
        char yaml[] = "app: &a shop\ndisk: &d {path: *a}\nclient:\n  <<: *d\n  b: [c]\n" TWO_READERS
                      "readers.0.topics.1: w\n";
        CLEANUP(loading_free) struct loading loading = {0};

        for (int i = 0; i <= round % 3; i++) {
            size_t place = random_next(&seed) % (sizeof(yaml) - 1);

            yaml[place] = pieces[random_next(&seed) % (sizeof(pieces) - 1)];
        }
        if (load(&loading, bytes_of(yaml), "") < 0)
            assert_error_mentions(&loading.err, "f.yaml, line ");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_left_out_gets_its_default),
        cmocka_unit_test(a_name_without_a_value_brings_back_the_defaults_of_all_below_it),
        cmocka_unit_test(the_order_of_names_in_a_file_says_nothing),
        cmocka_unit_test(every_way_of_saving_a_file_gives_the_same_settings),
        cmocka_unit_test(anchors_share_settings_and_what_is_spelled_out_wins),
        cmocka_unit_test(endless_and_enormous_aliases_are_refused),
        cmocka_unit_test(a_file_past_a_limit_is_refused_before_it_is_read_whole),
        cmocka_unit_test(a_name_that_is_set_twice_is_refused_with_both_lines),
        cmocka_unit_test(an_unknown_name_is_refused_with_its_line_and_the_nearest),
        cmocka_unit_test(a_wrong_value_is_refused_with_its_line_and_the_cause),
        cmocka_unit_test(broken_yaml_is_refused_with_its_line_and_a_remedy),
        cmocka_unit_test(assignments_override_any_setting),
        cmocka_unit_test(substituted_text_stays_text),
        cmocka_unit_test(a_secret_file_is_read_without_what_an_editor_adds),
        cmocka_unit_test(no_error_repeats_a_secret),
        cmocka_unit_test(a_damaged_file_loads_or_is_refused_with_its_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
