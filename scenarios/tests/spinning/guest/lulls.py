"""Loops in an interpreter, whose laps have thousands of instructions.

Usage: lulls.py LAP never | lulls.py LAP count|search LAPS | lulls.py LAP clock|thread SECONDS
"""

import ctypes
import os
import sys
import threading
import time
import zlib

ctypes.CDLL("libibverbs.so.1").ibv_get_device_list(None)
released = threading.Event()
lap = {
    "clock": time.monotonic,
    "yield": os.sched_yield,
    "sleep": lambda: time.sleep(0.001),
    "event": lambda: released.wait(0.1),
}[sys.argv[1]]
end, amount = sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0
began, laps = time.monotonic(), 0
if end == "count":
    for _ in range(amount):
        lap()
elif end == "search":
    wanted = zlib.crc32(b"%d" % amount)
    while zlib.crc32(b"%d" % laps) != wanted:
        laps += 1
        lap()
elif end == "clock":
    while time.monotonic() - began < amount:
        lap()
else:
    if end == "thread":
        threading.Timer(amount, released.set).start()
    while not released.is_set():
        laps += 1
        lap()
assert end in ("count", "search") or time.monotonic() - began < 1.25 * amount
