"""Estimate a model's time on a Mali-G610, without one, from the code that Mesa's compiler makes of its kernels.

Usage: python -m perf.mali_cycles [-v] [--json] DIR ... after `armnn-cl kernels MODEL --target mali-g610 -o DIR`
Needs: numpy, and what mali_stats.py installs on its first call

DIR holds KERNEL.cl files and launches.json, whose `launches` each have `kernel`, `global_size`, `local_size`,
`flops` (a copy has none), `bytes` (inputs, weights and outputs, each once; of a slice, only the part used) and
`arguments`: in order, {"bytes": n} for a buffer or image, {"bits": n} for a 32-bit scalar. A new source takes a few
seconds to compile; its disassembly is kept in ~/.cache/mali-stats/disassembly, and -v names the file.
mali_warps.py steps some 64 warps of each launch through it, which takes 5 to 30 s for a model.

The model: 4 cores at 1 GHz, each with 4 processing units, a load/store unit and a texture unit; 16 lanes to a warp.
  issue       A processing unit issues one instruction of one warp per cycle, and one in four cycles to its SFU
              (shifts, logic, integer products, reciprocals). A launch of under 16 warps leaves units idle.
  load/store  An access takes a cycle for each 64-byte line that the warp touches, and at least one per 64 bytes
              that its lanes move; where the address comes from memory, one per lane. Local memory is no cheaper.
              The texture unit works beside it, at 32 bytes a cycle, and the busier of the two counts.
              A launch of under 4 work-groups leaves cores idle.
  memory      The launch's `bytes` at 25 GB/s.
  estimate    The largest of the three, summed over the launches.
  floor       The declared `flops` as float32 multiply-adds at full rate (512 GFLOP/s); halves can take half of it.
  FMA share   Of the instructions issued, those for the FMA unit.
A branch on what was read from memory pays for both its sides.

It has never been compared with a real GPU, and it is a lower bound: it leaves out cache misses, latency that too
few warps fail to hide, barriers, and the cost of a launch. So it does not see the harm in large tiles (-v shows
`warps`, and `threads`: 1 is half occupancy) or in many launches. The compiler is Mesa 25.0's, not Arm's: it has no
int8 dot product instruction. Use it to compare kernels, never to quote a speed.

Exit status 1, and no estimate, if a kernel does not build, spills, or cannot be counted (a loop's length comes from
memory), stores nothing, does under a sixth of its `flops`, or moves under an eighth or over three times its `bytes`.
"""

import argparse
import hashlib
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from perf import mali_stats, mali_warps

CORES, UNITS, CYCLES_PER_MS, BYTES_PER_MS = 4, 16, 1e6, 25e6
FLOPS_PER_MS = 2 * UNITS * mali_warps.WARP * CYCLES_PER_MS
CACHE = mali_stats.HOME / "disassembly"
COLUMNS = {
    "launches": "launches",
    "gflop": "GFLOP",
    "floor_ms": "floor",
    "issue_ms": "issue",
    "load_store_ms": "load/store",
    "memory_ms": "memory",
    "estimate_ms": "estimate",
    "fma_share": "FMA share",
}


def disassembly(source: Path) -> Path:
    """Where Mesa's output for this source is kept."""
    return CACHE / f"{hashlib.sha256(mali_stats.OPTIONS.encode() + source.read_bytes()).hexdigest()[:20]}.s"


def disassemble(sources: list[Path]) -> dict[Path, str]:
    """Mesa's output for each source. That of a failed build is not kept: the cause may pass."""
    outputs = {path: path.read_text() for path in map(disassembly, sources) if path.exists()}
    missing = {disassembly(source): source.resolve() for source in sources if disassembly(source) not in outputs}
    if missing:
        mali_stats.install()
        CACHE.mkdir(exist_ok=True)
        print(f"compiling {len(missing)} kernels", file=sys.stderr)
        for output, path in zip(
            mali_stats.compile_all("g610", list(missing.values()), "shaders,shaderdb"), missing, strict=False
        ):
            outputs[path] = output
            if not mali_stats.fault(output):
                path.with_suffix(".part").write_text(output)
                path.with_suffix(".part").replace(path)
    return {source: outputs[disassembly(source)] for source in sources}


def check(counts: mali_warps.Counts, launch: dict) -> None:
    """Refuse counts that contradict what the launch declares: the one or the other is wrong."""
    if not counts.stored:
        raise mali_warps.Uncountable("the sampled warps store nothing")
    # Winograd's method saves up to five products in six. A launch that mostly moves memory may need no arithmetic.
    if launch["flops"] > 2 * launch["bytes"] and counts.operations < launch["flops"] / 6:
        raise mali_warps.Uncountable(f"it declares {launch['flops']:.3g} flops but does {counts.operations:.3g}")
    if counts.moved < launch["bytes"] / 8:
        raise mali_warps.Uncountable(f"it declares {launch['bytes']:.3g} bytes but moves {counts.moved:.3g}")
    if counts.touched > 3 * launch["bytes"]:
        raise mali_warps.Uncountable(f"it declares {launch['bytes']:.3g} bytes but touches {counts.touched:.3g}")


def cost(output: str, launch: dict) -> dict[str, float]:
    """One launch's figures."""
    if problem := mali_stats.fault(output):
        raise mali_warps.Uncountable(problem)
    kernel = mali_warps.parse(output)
    counts = mali_warps.count(kernel, launch)
    check(counts, launch)
    issued = counts.instructions.total() - counts.instructions["none"]
    times = {
        "issue_ms": max(issued, 4 * counts.instructions["sfu"]) / min(UNITS, counts.warps) / CYCLES_PER_MS,
        "load_store_ms": max(counts.cycles.values()) / min(CORES, counts.groups) / CYCLES_PER_MS,
        "memory_ms": launch["bytes"] / BYTES_PER_MS,
    }
    return times | {
        "estimate_ms": max(times.values()),
        "floor_ms": launch["flops"] / FLOPS_PER_MS,
        "gflop": launch["flops"] / 1e9,
        "counted_gflop": counts.operations / 1e9,
        "launches": 1,
        "instructions": issued,
        "fma_instructions": counts.instructions["fma"],
        "warps": counts.warps,
        "threads": kernel.threads,
    }


def summed(costs: list[dict[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for figures in costs:
        total.update(figures)
    least = {key: min(figures[key] for figures in costs) for key in ("warps", "threads")}
    return dict(total) | least | {"fma_share": total["fma_instructions"] / total["instructions"]}


def estimate(folder: Path) -> dict:
    """A folder's figures: `kernels`, `kinds` (a name up to its last underscore) and, without `failures`, `total`."""
    launches = json.loads((folder / "launches.json").read_text())["launches"]
    sources = {launch["kernel"]: folder / f"{launch['kernel']}.cl" for launch in launches}
    outputs = disassemble(list(sources.values()))
    kernels, kinds, known, failures = defaultdict(list), defaultdict(list), {}, {}
    for launch in launches:
        name, key = launch["kernel"], json.dumps(launch | {"layers": None})
        try:
            known[key] = known.get(key) or cost(outputs[sources[name]], launch)
        except mali_warps.Uncountable as failure:
            failures[name] = str(failure)
            continue
        kernels[name].append(known[key])
        kinds[name.rsplit("_", 1)[0]].append(known[key])
    failures |= {} if launches else {"launches.json": "there are no launches"}
    return {
        "folder": str(folder),
        "failures": failures,
        "total": None if failures else summed([figures for costs in kinds.values() for figures in costs]),
        "kinds": {kind: summed(costs) for kind, costs in kinds.items()},
        "kernels": {name: summed(kernels[name]) | {"disassembly": str(disassembly(sources[name]))} for name in kernels},
    }


def row(name: str, figures: dict) -> str:
    styles = {"launches": "d", "fma_share": ".0%"}
    return f"{name[-32:]:32}" + "".join(f"{figures[key]:>11{styles.get(key, '.3f')}}" for key in COLUMNS)


def show(result: dict, verbose: bool) -> None:
    print(f"{result['folder'][-26:] + ', ms':32}" + "".join(f"{title:>11}" for title in COLUMNS.values()))
    for table in ["kernels"] * verbose + ["kinds"]:
        for name, figures in sorted(result[table].items(), key=lambda item: -item[1]["estimate_ms"]):
            details = [f" {key} {figures[key]}" for key in ("warps", "threads", "disassembly") if table == "kernels"]
            print(row(name, figures), *details)
    print(row("all", result["total"]) if result["total"] else f"no estimate: {len(result['failures'])} kernels fail")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-v", "--verbose", action="store_true", help="also a row for each kernel")
    parser.add_argument("--json", action="store_true", help="print a list, with an object for each folder")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    arguments, results = parser.parse_args(), []
    for folder in arguments.folders:
        try:
            results.append(result := estimate(folder))
        except (FileNotFoundError, json.JSONDecodeError, KeyError) as error:
            sys.exit(f"FAIL {folder}: launches.json or a kernel is missing or incomplete: {error!r}")
        if not arguments.json:
            show(result, arguments.verbose)
        for name, failure in result["failures"].items():
            print(f"FAIL {folder}: {name}: {failure}", file=sys.stderr, flush=True)
    if arguments.json:
        print(json.dumps(results, indent=2))
    return 1 if any(result["failures"] for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
