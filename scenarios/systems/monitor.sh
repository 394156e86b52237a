#!/bin/sh -e
# A Ceph cluster of one monitor. CEPH_CONF names its settings.
ceph-mon --mkfs --id a --public-addrv v2:198.18.0.1:3300
exec ceph-mon --foreground --id a
