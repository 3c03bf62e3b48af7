"""Runs a command, then prints a line with its exit status, seconds, peak resident bytes, bytes read and CPU seconds.

Linux counts a parent's resident memory into its child's peak, so the benchmark starts this script, in a bare
interpreter that is smaller than anything it measures, rather than the command itself.
"""

import os
import sys
import time

start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
# The child's counters go when it is reaped.
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
seconds = time.perf_counter() - start
with open(f"/proc/{child}/io") as counters:
    bytes_read = counters.readline().split()[1]
_, status, usage = os.wait4(child, 0)
cpu = usage.ru_utime + usage.ru_stime
print(f"\n{os.waitstatus_to_exitcode(status)} {seconds} {usage.ru_maxrss * 1024} {bytes_read} {cpu}")
