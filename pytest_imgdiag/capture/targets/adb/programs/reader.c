// Copies files, or runs of blocks of them, to standard output. One process serves many requests,
// where dd would start once for each run. It uses no C library, so it runs on any Android.
//
//     reader [PATH RUNS]...
//
// RUNS is empty for the whole file. Otherwise it holds three hexadecimal numbers for each run, all
// separated by commas: the size of a block, the first block, and the number of blocks.
//
// The answer to each request is a series of frames. A frame starts with a little-endian 32-bit
// integer. A positive one is the number of bytes that follow. Any other ends the answer, and is
// zero or a negated errno. A run that passes the end of the file ends the answer early with zero.
//
// After a change, run `.ci/readers build` and commit the four programs.

typedef unsigned long long u64;

#if defined(__x86_64__)
enum { READ = 0, WRITE = 1, CLOSE = 3, PREAD = 17, EXIT = 60, OPENAT = 257, LARGEFILE = 0 };
#define START "mov %rsp, %rdi; call run"
#elif defined(__aarch64__)
enum { READ = 63, WRITE = 64, CLOSE = 57, PREAD = 67, EXIT = 93, OPENAT = 56, LARGEFILE = 0 };
#define START "mov x0, sp\n bl run"
#elif defined(__i386__)
enum { READ = 3, WRITE = 4, CLOSE = 6, PREAD = 180, EXIT = 1, OPENAT = 295, LARGEFILE = 0100000 };
#define START "mov %esp, %eax; sub $12, %esp; push %eax; call run"
#elif defined(__arm__)
enum { READ = 3, WRITE = 4, CLOSE = 6, PREAD = 180, EXIT = 1, OPENAT = 322, LARGEFILE = 0400000 };
#define START "mov r0, sp\n bl run"
#endif

enum { STDOUT = 1, AT_FDCWD = -100, EINTR = 4, HEADER_SIZE = 4, MAX_FRAME_SIZE = 64 << 10 };

// The kernel starts a program with the argument count on top of the stack, and then the arguments.
__asm__(".globl _start\n.type _start, %function\n_start: " START);

// Only pread takes the offset, which 32-bit processors pass in two registers.
static long system_call(long number, long first, long second, long third, u64 offset) {
#if defined(__x86_64__)
  register u64 r10 __asm__("r10") = offset;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10)
                   : "rcx", "r11", "memory");
  return number;
#elif defined(__i386__)
  __asm__ volatile("int $0x80"
                   : "+a"(number)
                   : "b"(first), "c"(second), "d"(third), "S"((long)offset),
                     "D"((long)(offset >> 32))
                   : "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second;
  register long x2 __asm__("x2") = third, x3 __asm__("x3") = offset;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
#elif defined(__arm__)
  // A 64-bit argument starts in an even register, so r3 stays unused.
  register long r7 __asm__("r7") = number, r0 __asm__("r0") = first, r1 __asm__("r1") = second;
  register long r2 __asm__("r2") = third, r4 __asm__("r4") = offset;
  register long r5 __asm__("r5") = offset >> 32;
  __asm__ volatile("svc 0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2), "r"(r4), "r"(r5) : "memory");
  return r0;
#endif
}

// Frames are collected here, since each write may become an adb packet of its own.
struct output {
  long used;
  char bytes[2 * MAX_FRAME_SIZE + HEADER_SIZE];
};

static void flush(struct output *output) {
  for (long sent = 0; sent < output->used;) {
    long count = system_call(WRITE, STDOUT, (long)(output->bytes + sent), output->used - sent, 0);
    if (count > 0) sent += count;
    else if (count != -EINTR) system_call(EXIT, 1, 0, 0, 0);
  }
  output->used = 0;
}

// Puts the header before the bytes that were just read, and makes room for the next frame.
static void end_frame(struct output *output, long header) {
  for (int shift = 0; shift < 32; shift += 8) output->bytes[output->used++] = header >> shift;
  if (header > 0) output->used += header;
  if (output->used > MAX_FRAME_SIZE) flush(output);
}

// Returns a positive number if all the bytes were copied, and otherwise what ends the answer.
static long copy(struct output *output, long call, long file, u64 offset, u64 size) {
  while (size) {
    char *room = output->bytes + output->used + HEADER_SIZE;
    long wanted = size < MAX_FRAME_SIZE ? size : MAX_FRAME_SIZE;
    long count = system_call(call, file, (long)room, wanted, offset);
    if (count == -EINTR) continue;
    if (count <= 0) return count;
    end_frame(output, count);
    offset += count;
    size -= count;
  }
  return 1;
}

static u64 next_number(const char **text) {
  u64 number = 0;
  for (; **text && **text != ','; ++*text)
    number = number << 4 | (**text <= '9' ? **text - '0' : **text - 'a' + 10);
  if (**text) ++*text;
  return number;
}

// Returns zero or a negated errno.
static long answer(struct output *output, const char *path, const char *runs) {
  long file = system_call(OPENAT, AT_FDCWD, (long)path, LARGEFILE, 0);
  if (file < 0) return file;
  long result = *runs ? 1 : copy(output, READ, file, 0, -1);
  while (*runs && result > 0) {
    u64 block_size = next_number(&runs), first = next_number(&runs), count = next_number(&runs);
    result = copy(output, PREAD, file, first * block_size, count * block_size);
  }
  system_call(CLOSE, file, 0, 0, 0);
  return result < 0 ? result : 0;
}

__attribute__((used)) static void run(char **stack) {
  struct output output;
  output.used = 0;
  for (char **words = stack + 2; words[0] && words[1]; words += 2)
    end_frame(&output, answer(&output, words[0], words[1]));
  flush(&output);
  system_call(EXIT, 0, 0, 0, 0);
}
