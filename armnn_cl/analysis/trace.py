"""A profile as a timeline in Chrome's trace format, which Perfetto opens."""

from typing import Any

from armnn_cl.analysis.profile import Profile

_COPIES = "Copies"


def trace(profile: Profile) -> dict[str, Any]:
    """Return the typical run, with a track for each backend and one for the copies."""
    slices: list[tuple[str, str, float, float, dict[str, Any]]] = [
        (step.backend, step.layers[0], step.start_ms, step.ms, vars(step)) for step in profile.steps
    ]
    slices += [(_COPIES, copy.direction, copy.start_ms, copy.ms, vars(copy)) for copy in profile.copies]
    tracks = {track: number for number, track in enumerate(dict.fromkeys(track for track, *_ in slices), 1)}
    events: list[dict[str, Any]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "armnn-cl"}}]
    events += [
        {"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": {"name": track}}
        for track, number in tracks.items()
    ]
    end = 0
    for track, name, start_ms, ms, facts in sorted(slices, key=lambda entry: entry[2]):
        # Whole nanoseconds, with one to spare: a viewer drops a slice that its rounding makes overlap the one before.
        start = max(round(1e6 * start_ms), end)
        length = round(1e6 * ms)
        end = start + length + 1
        place = {"pid": 1, "tid": tracks[track], "ts": start / 1e3, "dur": length / 1e3}
        events.append({"ph": "X", "name": name, "cat": track, **place, "args": facts})
    about = {"version": profile.version, "device": profile.device, "runs": profile.runs, "timer": profile.timer}
    return {"traceEvents": events, "displayTimeUnit": "ms", "otherData": about}
