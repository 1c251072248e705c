#include "sidecar/cli/requirements.h"

#include <stdio.h>

#include "base/memory.h"
#include "sidecar/deliver/settings.h"

static const struct {
    const char *resource;
    const char *purpose;
    const char *operations[5];
} kinds[] = {
    [REQUIRE_PUBLISHED_TOPIC] = {"topic", "published to", {"Write"}},
    [REQUIRE_CONSUMED_TOPIC] = {"topic", "consumed", {"Read"}},
    [REQUIRE_DEAD_LETTER_TOPIC] = {"topic",
                                   "dead letters, with cleanup.policy=compact",
                                   {"Read", "Write", "DescribeConfigs", "Create"}},
    [REQUIRE_GROUP] = {"group", "consumer group", {"Read"}},
    [REQUIRE_FAR_TOPIC] = {"topic", "copied to, best with as many partitions", {"Write"}},
};

/* Takes the name. */
static void require(struct requirements *all, struct requirement wanted)
{
    for (size_t i = 0; i < all->count; i++) {
        if (all->items[i].kind == wanted.kind && all->items[i].mirror == wanted.mirror &&
            strcmp(all->items[i].name, wanted.name) == 0) {
            free(wanted.name);
            return;
        }
    }
    all->items = memory_grow(all->items, &all->capacity, all->count + 1, sizeof(*all->items));
    all->items[all->count++] = wanted;
}

static void require_topics(struct requirements *all, enum requirement_kind kind,
                           struct texts topics, const struct subscription_settings *mirror)
{
    for (size_t i = 0; i < topics.count; i++)
        require(all, (struct requirement){kind, text_copy(topics.items[i]), .mirror = mirror});
}

struct requirements requirements_gather(const struct config *config, struct texts published)
{
    const struct subscription_settings *subscriptions = config->subscriptions.items;
    const char *app = config->kafka.app;
    struct requirements all = {0};

    require_topics(&all, REQUIRE_PUBLISHED_TOPIC, published, NULL);
    for (size_t i = 0; i < config->subscriptions.count; i++)
        require_topics(&all, REQUIRE_CONSUMED_TOPIC, subscriptions[i].topics, NULL);
    require(&all, (struct requirement){REQUIRE_DEAD_LETTER_TOPIC,
                                       dead_letter_topic_name(&config->dead_letters, app)});
    for (size_t i = 0; i < config->subscriptions.count; i++)
        require(&all,
                (struct requirement){REQUIRE_GROUP, subscription_group(&subscriptions[i], app),
                                     subscriptions[i].topics.items[0]});
    for (size_t i = 0; i < config->subscriptions.count; i++)
        if (subscription_is_mirror(&subscriptions[i]))
            require_topics(&all, REQUIRE_FAR_TOPIC, subscriptions[i].topics, &subscriptions[i]);
    return all;
}

char *requirement_describe(const struct requirement *item)
{
    if (item->mirror == NULL)
        return text_format("%s %s", kinds[item->kind].resource, item->name);
    return text_format("topic %s in the far cluster of %s", item->name, item->mirror->name);
}

void requirements_print(const struct requirements *requirements)
{
    const struct requirement *end = requirements->items + requirements->count;

    puts("Topics and groups:");
    for (const struct requirement *item = requirements->items; item < end; item++) {
        CLEANUP(release_memory) char *what = requirement_describe(item);

        command_say("  %s (%s)", what, kinds[item->kind].purpose);
    }
    puts("\nACLs to allow:");
    for (const struct requirement *item = requirements->items; item < end; item++) {
        CLEANUP(release_memory) char *what = requirement_describe(item);

        for (const char *const *operation = kinds[item->kind].operations; *operation != NULL;
             operation++)
            command_say("  %-15s on %s", *operation, what);
    }
    puts("\nEach topic that the application publishes to must exist and allow Write: name them "
         "with\n"
         "--topic to have them listed. Create is not needed once the dead-letter topic exists.\n"
         "Following a message into another application's group needs Describe on that group.");
}
