"""usage: waiter.py THREADS [LIBRARY]

Threads wait in C, and then the file "pid" appears. They wait beneath the function `untabled` of
LIBRARY, if that is given.
"""

import ctypes
import os
import sys
import threading

PR_SET_PTRACER = 0x59616D61
LIBC = ctypes.CDLL(None)
COUNT = int(sys.argv[1])
ARRIVAL = threading.Barrier(COUNT)


def wait_in_c() -> None:
    ARRIVAL.wait()
    if threading.current_thread() is threading.main_thread():
        with open("pid.new", "w", encoding="ascii") as file:
            file.write(str(os.getpid()))
        os.rename("pid.new", "pid")
    if len(sys.argv) > 2:
        ctypes.CDLL(sys.argv[2]).untabled(LIBC.pause)
    else:
        LIBC.pause()


LIBC.prctl(PR_SET_PTRACER, ctypes.c_long(-1))
threading.stack_size(256 << 10)
for _ in range(COUNT - 1):
    threading.Thread(target=wait_in_c).start()
wait_in_c()
