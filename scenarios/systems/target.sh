#!/bin/sh -e
# An iSER target with one disk, for the initiator that is called `client`.
truncate -s 8M /var/disk
tgtd --foreground &
until tgtadm --mode sys --op show >/dev/null 2>&1; do sleep 0.01; done
admin="tgtadm --lld iser --tid 1"
$admin --op new --mode target --targetname disks
$admin --op new --mode logicalunit --lun 1 --backing-store /var/disk
$admin --op bind --mode target --initiator-address ALL
$admin --op bind --mode target --initiator-name client
echo ready
wait
