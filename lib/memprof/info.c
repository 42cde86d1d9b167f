#include "lib/memprof/info.h"

#define NOT_KEPT FIELD_COUNT

const struct memprof_tag_spec memprof_tags[TAG_END] = {
    [TAG_ALLOC_COUNT] = {"AllocCount", 4, FIELD_ALLOC_OBJECTS},
    [TAG_TOTAL_ACCESS_COUNT] = {"TotalAccessCount", 8, FIELD_ACCESSES},
    [TAG_MIN_ACCESS_COUNT] = {"MinAccessCount", 8, FIELD_MIN_ACCESSES},
    [TAG_MAX_ACCESS_COUNT] = {"MaxAccessCount", 8, FIELD_MAX_ACCESSES},
    [TAG_TOTAL_SIZE] = {"TotalSize", 8, FIELD_ALLOC_BYTES},
    [TAG_MIN_SIZE] = {"MinSize", 4, FIELD_MIN_SIZE},
    [TAG_MAX_SIZE] = {"MaxSize", 4, FIELD_MAX_SIZE},
    [TAG_ALLOC_TIMESTAMP] = {"AllocTimestamp", 4, NOT_KEPT},
    [TAG_DEALLOC_TIMESTAMP] = {"DeallocTimestamp", 4, NOT_KEPT},
    [TAG_TOTAL_LIFETIME] = {"TotalLifetime", 8, FIELD_LIFETIME_MS},
    [TAG_MIN_LIFETIME] = {"MinLifetime", 4, FIELD_MIN_LIFETIME_MS},
    [TAG_MAX_LIFETIME] = {"MaxLifetime", 4, FIELD_MAX_LIFETIME_MS},
    [TAG_ALLOC_CPU_ID] = {"AllocCpuId", 4, NOT_KEPT},
    [TAG_DEALLOC_CPU_ID] = {"DeallocCpuId", 4, NOT_KEPT},
    [TAG_NUM_MIGRATED_CPU] = {"NumMigratedCpu", 4, NOT_KEPT},
    [TAG_NUM_LIFETIME_OVERLAPS] = {"NumLifetimeOverlaps", 4, NOT_KEPT},
    [TAG_NUM_SAME_ALLOC_CPU] = {"NumSameAllocCpu", 4, NOT_KEPT},
    [TAG_NUM_SAME_DEALLOC_CPU] = {"NumSameDeallocCpu", 4, NOT_KEPT},
    [TAG_DATA_TYPE_ID] = {"DataTypeId", 8, NOT_KEPT},
    [TAG_TOTAL_ACCESS_DENSITY] = {"TotalAccessDensity", 8, FIELD_DENSITY},
    [TAG_MIN_ACCESS_DENSITY] = {"MinAccessDensity", 4, FIELD_MIN_DENSITY},
    [TAG_MAX_ACCESS_DENSITY] = {"MaxAccessDensity", 4, FIELD_MAX_DENSITY},
    [TAG_TOTAL_LIFETIME_ACCESS_DENSITY] = {"TotalLifetimeAccessDensity", 8, FIELD_LIFETIME_DENSITY},
    [TAG_MIN_LIFETIME_ACCESS_DENSITY] = {"MinLifetimeAccessDensity", 4, FIELD_MIN_LIFETIME_DENSITY},
    [TAG_MAX_LIFETIME_ACCESS_DENSITY] = {"MaxLifetimeAccessDensity", 4, FIELD_MAX_LIFETIME_DENSITY},
    [TAG_ACCESS_HISTOGRAM_SIZE] = {"AccessHistogramSize", 4, NOT_KEPT},
    [TAG_ACCESS_HISTOGRAM] = {"AccessHistogram", 8, NOT_KEPT},
};

field_set memprof_schema_fields(memprof_schema schema) {
    field_set fields = 0;
    while (schema)
        fields |= FIELD_BIT(memprof_tags[memprof_schema_pop(&schema)].field);
    return fields & FIELDS_ALL;
}

memprof_schema memprof_fields_schema(field_set fields) {
    memprof_schema schema = 0;
    for (enum memprof_tag tag = TAG_ALLOC_COUNT; tag < TAG_END; tag++)
        if (fields & FIELDS_ALL & FIELD_BIT(memprof_tags[tag].field))
            schema |= TAG_BIT(tag);
    return schema;
}
