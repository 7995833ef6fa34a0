// Runs CUDA C++ on the CPU, one block at a time, with a fiber for each thread.
//
// A warp runs until it meets a block barrier before the next warp starts, and so does a lane until it meets
// a warp barrier. A missing barrier therefore gives a wrong result in one of the two orders.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __shared__ static __attribute__((section("cuda_shared")))

struct Index { unsigned x, y, z; };
static Index threadIdx, blockIdx, blockDim, gridDim;
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

__shared__ char section_anchor __attribute__((used));
extern char __start_cuda_shared[], __stop_cuda_shared[];

namespace emulator {
enum State { RUNNING, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
constexpr int STACK = 65536 + 320, POISON = 0xfb;
struct Fiber { jmp_buf resume; State state; unsigned exchanges; char* stack; };
static Fiber fibers[1024];
static jmp_buf scheduler;
static void (*body)(void**);
static void** arguments;
static unsigned long long lanes[2][1024];
static int votes, elected;
alignas(16) static char dynamic_shared[227 * 1024];

__attribute__((noinline)) static void wait(State state) {
  fibers[threadIdx.x].state = state;
  if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) static void resume(int thread) {
  Fiber& fiber = fibers[threadIdx.x = thread];
  if (_setjmp(scheduler)) return;
  if (fiber.stack) _longjmp(fiber.resume, 1);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = fiber.stack = (char*)malloc(STACK), .ss_size = STACK};
  makecontext(&start, [] { for (;;) body(arguments), wait(DONE); }, 0);
  setcontext(&start);
}

static bool release(int first, int last, State barrier) {
  bool any = false;
  for (int t = first; t < last; t++)
    if (fibers[t].state == barrier) fibers[t].state = RUNNING, any = true;
  return any;
}

static void run_block(bool backwards) {
  int threads = blockDim.x, warps = (threads + 31) / 32;
  for (int t = 0; t < threads; t++) fibers[t].state = RUNNING, fibers[t].exchanges = 0;
  do {
    elected = std::exchange(votes, 0);
    for (int w = 0; w < warps; w++) {
      int first = 32 * (backwards ? warps - 1 - w : w), last = first + 32 < threads ? first + 32 : threads;
      do
        for (int t = first; t < last; t++) {
          int thread = backwards ? first + last - 1 - t : t;
          if (fibers[thread].state == RUNNING) resume(thread);
        }
      while (release(first, last, AT_WARP_BARRIER));
    }
  } while (release(0, threads, AT_BLOCK_BARRIER));
}

template <class... P, size_t... I> void call(void (*kernel)(P...), void** values, std::index_sequence<I...>) {
  kernel(*(P*)values[I]...);
}

template <class... P> void call(void (*kernel)(P...), void** values) {
  call(kernel, values, std::index_sequence_for<P...>());
}

// `launch` holds the grid's three sides, the threads, the dynamic shared bytes and the order.
template <auto kernel> void run(const unsigned* launch, void** values) {
  body = [](void** values) { call(kernel, values); }, arguments = values;
  gridDim = {launch[0], launch[1], launch[2]}, blockDim = {launch[3], 1, 1};
  size_t blocks = size_t(gridDim.x) * gridDim.y * gridDim.z;
  for (size_t i = 0; i < blocks; i++) {
    size_t b = launch[5] ? blocks - 1 - i : i;
    blockIdx = {unsigned(b % gridDim.x), unsigned(b / gridDim.x % gridDim.y), unsigned(b / gridDim.x / gridDim.y)};
    memset(__start_cuda_shared, POISON, __stop_cuda_shared - __start_cuda_shared);
    memset(dynamic_shared, POISON, launch[4]);
    run_block(launch[5]);
  }
}

// Every lane shows `value`, and reads the warp's values through `read`. Two sets of slots take turns, so
// that a lane that is ahead overwrites nothing.
template <class T, class Read> auto exchange(T value, Read read) {
  unsigned long long* slots = lanes[fibers[threadIdx.x].exchanges++ % 2] + (threadIdx.x & ~31);
  memcpy(&slots[threadIdx.x % 32], &value, sizeof value);
  wait(AT_WARP_BARRIER);
  return read([=](int lane) { T shown; memcpy(&shown, &slots[lane], sizeof shown); return shown; });
}

template <class T> T shuffle(T value, int lane) {
  return exchange(value, [=](auto of) { return 0 <= lane && lane < 32 ? of(lane) : value; });
}

template <class To, class From> To bits(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
}  // namespace emulator

inline void __syncthreads() { emulator::wait(emulator::AT_BLOCK_BARRIER); }
inline int __syncthreads_count(int vote) { emulator::votes += vote != 0; __syncthreads(); return emulator::elected; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline void __syncwarp(unsigned = ~0u) { emulator::wait(emulator::AT_WARP_BARRIER); }
inline void __threadfence() {}

template <class T> T __shfl_sync(unsigned, T v, int lane) { return emulator::shuffle(v, lane & 31); }
template <class T> T __shfl_up_sync(unsigned, T v, int by) { return emulator::shuffle(v, int(threadIdx.x % 32) - by); }
template <class T> T __shfl_down_sync(unsigned, T v, int by) { return emulator::shuffle(v, threadIdx.x % 32 + by); }
template <class T> T __shfl_xor_sync(unsigned, T v, int by) { return emulator::shuffle(v, threadIdx.x % 32 ^ by); }
inline unsigned __ballot_sync(unsigned, int vote) {
  return emulator::exchange(vote, [](auto of) {
    unsigned all = 0;
    for (int lane = 0; lane < 32; lane++) all |= unsigned(of(lane) != 0) << lane;
    return all;
  });
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class A, class B> std::common_type_t<decltype(+A()), B> min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> std::common_type_t<decltype(+A()), B> max(A a, B b) { return b > a || a != a ? b : a; }

#define ATOMIC(name, result) \
  template <class T, class V> T name(T* at, V given) { T old = *at, value = given; *at = result; return old; }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicOr, old | value)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicExch, value)
template <class T> T atomicCAS(T* at, T expected, T value) { T old = *at; if (old == expected) *at = value; return old; }

template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldcg(const T* at) { return *at; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
inline float __int_as_float(int x) { return emulator::bits<float>(x); }
inline int __float_as_int(float x) { return emulator::bits<int>(x); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }
