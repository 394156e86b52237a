"""Mooncake's transfer engine writes to a peer and reads back. Usage: transfer.py target|initiator"""

import os
import socket
import sys

from mooncake.engine import TransferEngine

SIZE = 200_000
own = socket.gethostbyname(socket.gethostname())
engine = TransferEngine()
assert engine.initialize(own, "P2PHANDSHAKE", "rdma", "mlx5_0") == 0
buffer = engine.allocate_managed_buffer(SIZE)

if sys.argv[1] == "target":
    peer, _ = socket.create_server(("", 7471)).accept()
    peer.send(f"{own}:{engine.get_rpc_port()} {buffer}".encode())
    peer.recv(1)
else:
    peer = socket.create_connection(("host1", 7471))
    target, address = peer.recv(100).decode().split()
    data = os.urandom(SIZE)
    engine.write_bytes_to_buffer(buffer, data, SIZE)
    assert engine.transfer_sync_write(target, buffer, int(address), SIZE) == 0, "the write failed"
    engine.write_bytes_to_buffer(buffer, bytes(SIZE), SIZE)
    assert engine.transfer_sync_read(target, buffer, int(address), SIZE) == 0, "the read failed"
    if engine.read_bytes_from_buffer(buffer, SIZE) != data:
        os.abort()
# The engine's destructors are not what is tested.
os._exit(0)
