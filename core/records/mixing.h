/* The hash of a record's values. Splits depend on it, so it must never change. */

#include <stdint.h>
#include <string.h>

static inline uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9ULL;
    value = (value ^ value >> 27) * 0x94D049BB133111EBULL;
    return value ^ value >> 31;
}

static inline uint64_t absorb(uint64_t state, const uint8_t *data, int64_t size) {
    uint64_t word;
    state += (uint64_t)(size + 1) * 0x9E3779B97F4A7C15ULL;
    for (; size >= 8; data += 8, size -= 8) {
        memcpy(&word, data, 8);
        state = mix(state ^ word);
    }
    for (word = 0; size; ) word = word << 8 | data[--size];
    return mix(state ^ word);
}
