"""Asks pyverbs for a CQ with no entries, and dies of the exception."""
from pyverbs.cq import CQ
from pyverbs.device import Context


def open_queue(context):
    return CQ(context, 0)


open_queue(Context(name="mlx5_0"))
