// Preloaded, this makes a read of /proc/PID/mem unshare the pages that it touches, as kernels with
// Linux commit 17839856fd58 do. Those also copy the pages that are still a file's. With
// -DFILE_PAGES this does too, by writing a byte back, which is safe only in a stopped process.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static void unshare_pages(int fd, void *buffer, size_t size, off_t address) {
  char link[32], path[64] = "", name[8] = "";
  int pid;
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (readlink(link, path, sizeof path - 1) < 0 || strncmp(path, "/proc/", 6)) return;
  if (sscanf(path, "/proc/%d/task/%*d/%7s", &pid, name) != 2)
    sscanf(path, "/proc/%d/%7s", &pid, name);
  if (strcmp(name, "mem")) return;
  if (address < 0) address = lseek(fd, 0, SEEK_CUR);
#ifdef FILE_PAGES
  int memory = open(path, O_RDWR);
  for (off_t page = address & -4096; page < address + (off_t)size; page += 4096)
    if (syscall(SYS_pread64, memory, buffer, 1, page) == 1)
      syscall(SYS_pwrite64, memory, buffer, 1, page);
  close(memory);
#else
  struct iovec here = {buffer, size}, there = {(void *)address, size};
  process_vm_readv(pid, &here, 1, &there, 1, 0);
#endif
}

ssize_t read(int fd, void *buffer, size_t size) {
  unshare_pages(fd, buffer, size, -1);
  return syscall(SYS_read, fd, buffer, size);
}

ssize_t pread(int fd, void *buffer, size_t size, off_t address) {
  unshare_pages(fd, buffer, size, address);
  return syscall(SYS_pread64, fd, buffer, size, address);
}

ssize_t pread64(int fd, void *buffer, size_t size, off_t address) {
  return pread(fd, buffer, size, address);
}
