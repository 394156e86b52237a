"""Waits, in the interpreter's own loop, for a word that another process sets."""
import ctypes
import mmap
import os
import time

ctypes.CDLL("libibverbs.so.1").ibv_get_device_list(None)
shared = mmap.mmap(-1, 8)
if os.fork() == 0:
    for index in range(2):
        time.sleep(0.002)
        shared[index] = 1
    os._exit(0)
while not shared[0]:
    pass
spins = 0
while not shared[1]:
    spins += 1
os.wait()
print(spins, "spins")
