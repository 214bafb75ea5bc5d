/* The parts of one worker's file server. Each belongs to the file that declares it, and uses only
 * those above it. For the files of this folder; others use files.h. */
#pragma once

#include "files/access/gate.h"
#include "files/cache/loads.h"
#include "files/files.h"
#include "files/forms.h"

struct files {
    struct files_context context;
    struct disk_queues queues;
    struct descriptors descriptors;
    struct buffers buffers;
    struct folders folders;
    struct cache cache;
    struct sealer sealer;
    struct loads loads;
    struct forms forms;
    struct readings readings;
    struct gate gate;
    struct sites *sites;
    uint64_t boundary_seed; /* for multipart responses */
};
