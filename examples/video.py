"""Adaptive video streaming, as a SimPy process."""

from celltwin.twin import Twin

SEGMENT_S, MOST_BUFFERED_S, LADDER_MBPS = 2, 10, (0.5, 1.5, 3, 6)


def watch(twin, ue, seen):
    buffered_s, mbps = 0.0, LADDER_MBPS[0]
    while True:
        done = yield ue.download(mbps * SEGMENT_S * 1e6 / 8)
        took_s = done.duration_ms / 1000
        seen.append((mbps, max(took_s - buffered_s, 0)))
        buffered_s = max(buffered_s - took_s, 0) + SEGMENT_S
        measured_mbps = mbps * SEGMENT_S / took_s
        mbps = max([LADDER_MBPS[0], *(rung for rung in LADDER_MBPS if rung < 0.8 * measured_mbps)])
        if buffered_s > MOST_BUFFERED_S:
            yield twin.timeout(1000 * (buffered_s - MOST_BUFFERED_S))
            buffered_s = MOST_BUFFERED_S


twin = Twin("steering", {"ues.viewers": {"per_sector": 1, "movement": "random", "traffic": "none"}})
segments = {ue.name: [] for ue in twin.ues if ue.group == "viewers"}
for name, seen in segments.items():
    twin.process(watch(twin, twin.ues[name], seen))
twin.run("10min")

for name, seen in segments.items():
    mean_mbps, stalled_s = sum(mbps for mbps, _ in seen) / len(seen), sum(stall_s for _, stall_s in seen[1:])
    print(f"{name}: {mean_mbps:.1f} Mbit/s, stalled for {stalled_s:.1f} s")
