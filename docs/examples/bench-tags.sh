#!/bin/sh
# What each QoS costs a plant: 1,000 tags, each changing every 100 ms, at QoS 0, 1 and 2 in turn.
# Give the broker's URL, and any further flags:
#
#   sh bench-tags.sh mqtt://127.0.0.1:1883 --net delay=5ms
exec mqdrill bench --tags 1000 --every 100ms --time 10s --threshold 'qos1.lost = 0' --threshold 'qos2.lost = 0' --threshold 'qos2.duplicated = 0' "$@"
