## What every kernel for a CPU runtime starts with.
#ifndef CONVERT
#if defined(__clang__) && (defined(__SSE2__) || defined(__ARM_NEON))
#define COMPILED_FOR_CPU
// PoCL converts lane by lane, and calls a long function instead of inlining it.
#define CONVERT(type, value) __builtin_convertvector(value, type)
#define INLINE static __attribute__((always_inline))
#define FETCH(address) __builtin_prefetch((global const char *)(address), 0, 2)
#else
#define FETCH(address)
#define INLINE static inline
#define CONVERT(type, value) convert_##type(value)
#endif
#endif
