"""Calls exchange.c from a thread. Usage: exchange.py LIBRARY [SERVER]"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor

library = ctypes.CDLL(sys.argv[1])
server = sys.argv[2].encode() if len(sys.argv) > 2 else None
own = 2 if server else 1
with ThreadPoolExecutor() as pool:
    assert own + pool.submit(library.exchange, server, own).result() == 3, "another word came"
