/* Pods with real engines that share the partitions of one subscription, with an application and a
 * clock. Each function is one event, with its details left to chance, and is told to the model. */
#pragma once

#include "tests/unit/simulation_model.h"

enum {
    PODS = 3,
    PARTITIONS_MAX = 5,
    CALLS_MAX = 128, /* Also of the dead letters that wait for Kafka. */
};

struct pod {
    struct engine engine;
    struct model_pod model;
    uint64_t started_ms; /* The zero of its steady clock. */
    int64_t clock_error_ms;
};

struct partition {
    struct assignment assignment;
    struct model_partition model;
    struct pod *owner;
    int64_t offset; /* With `metadata`, the commit that Kafka has. */
    struct buffer metadata;
};

struct call {
    struct partition *partition;
    struct delivery *delivery;
    struct model_call model;
};

struct calls {
    struct call items[CALLS_MAX];
    size_t count;
};

/* How the application answers, in percent. The rest is acked. */
struct mood {
    unsigned bad_messages; /* These fail every time. */
    unsigned failed;
    unsigned deferred;
    unsigned reset;
    unsigned rejected;
};

struct tally {
    uint64_t events;
    uint64_t calls;
    uint64_t probes;
    uint64_t dead_letters;
    uint64_t handovers;
    uint64_t crashes;
    uint64_t commits;
    uint64_t full_commits;
};

struct cluster {
    struct subscription_settings settings;
    struct mood mood;
    bool clocks_agree;
    uint64_t pace_ms; /* How much time may pass between two events. If little, retries pile up. */
    uint64_t random;
    uint64_t now_ms;
    struct pod pods[PODS];
    struct partition partitions[PARTITIONS_MAX];
    size_t partition_count;
    struct calls calls;
    struct calls parkings;
    struct tally *tally;
};

/* The seed chooses the settings and the records. */
struct cluster *cluster_new(uint64_t seed, struct tally *tally);
void cluster_free(struct cluster *cluster);

/* A number below `bound`. */
uint64_t cluster_roll(struct cluster *cluster, uint64_t bound);

/* These three return whether there was anything to do. */
bool cluster_fetch(struct cluster *cluster, struct partition *partition);
bool cluster_start_call(struct cluster *cluster, struct pod *pod);
bool cluster_start_parking(struct cluster *cluster, struct pod *pod);

void cluster_end_call(struct cluster *cluster);
void cluster_end_parking(struct cluster *cluster);
void cluster_commit(struct cluster *cluster, struct partition *partition);

/* Lets time pass, but not beyond the time that an engine asks to be woken. */
void cluster_wait(struct cluster *cluster, uint64_t at_most_ms);

/* Holds the partition. If it is held already, cuts its calls, commits, and moves it to any pod. */
void cluster_hand_over(struct cluster *cluster, struct partition *partition);
void cluster_crash(struct cluster *cluster, struct pod *pod);
