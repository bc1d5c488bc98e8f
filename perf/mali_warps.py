"""Step sample warps through Mesa's Valhall disassembly and count what they do. mali_cycles.py is the command.

Whole work-groups, spread over the launch, advance together: the lanes at the lowest address run next, as in a
warp. Whatever follows from ids, constants and scalar arguments is computed, which settles loops, bounds and
addresses. Whatever comes from memory, or from an instruction not in OPERATIONS, is `data`: its value is unknown.
"""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

Words = np.ndarray  # one uint32 for each lane
Word = tuple[int, int]  # a uniform buffer (0: the arguments, 1: the work-group's size) and a 32-bit place in it
WARP, LINE, SAMPLE_WARPS, MOST_STEPS, ENDED = 16, 64, 64, 2_000_000, 1 << 30
UNITS = {
    "memory": r"LOAD|STORE|LD_|ST_|LEA_|ATOM|ACMPXCHG|AXCHG",
    "texture": r"TEX",
    "fma": r"FMA$|FMA_RSCALE|FADD|LDEXP|IDP",
    "sfu": r"[LR]SHIFT|SHADDX|IMUL|MUX|FRCP|FRSQ|FEXP|FLOG|FSIN|FCOS|CLPER|POPCOUNT|BITREV",
    "none": r"NOP",
    "cvt": r"",
}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
TYPES = {"s32": np.int32, "f32": np.float32, "v2s16": np.int16, "v2u16": np.uint16, "v2i16": np.uint16}
TYPES |= {"u32": np.uint32, "i32": np.uint32}


class Uncountable(Exception):
    """The kernel does something that this model cannot follow."""


@dataclass
class Instruction:
    """A line such as `IADD.s32 r2, u2, r3.h0`: the name, the modifiers, the result and the other operands."""

    name: str
    modifiers: list[str]
    operands: list[str]

    def __post_init__(self) -> None:
        self.unit = next(unit for unit, pattern in UNITS.items() if re.match(pattern, self.name))
        self.type = next((word for word in self.modifiers if re.fullmatch(r"(v\d)?[fisu]\d+", word)), "i32")
        has_result = self.operands and not re.match(r"BRANCH|STORE|ST_|ATOM$", self.name)
        self.sources = [operand for operand in self.operands[bool(has_result) :] if not re.match(r"\w+:", operand)]
        self.written = registers(self.operands[0]) if has_result else []
        self.written += [self.written[0] + 1] if self.type in ("s64", "u64") and len(self.written) == 1 else []
        self.read = [number for source in self.sources for number in registers(source)]

    def number(self, label: str) -> int:
        """The value of an operand such as `offset:16`."""
        return next((int(word.split(":")[1], 0) for word in self.operands if word.startswith(f"{label}:")), 0)

    def compare(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return next((COMPARISONS[word] for word in self.modifiers if word in COMPARISONS), np.equal)(first, second)

    @functools.cached_property
    def operations(self) -> int:
        """How many of a model's operations one lane can do with it. A multiply-add is two."""
        if self.unit in ("memory", "texture", "none") or re.match(r"MOV|MKVEC|BRANCH|[LR]SHIFT|.*_TO_", self.name):
            return 0
        width = int(self.type[1]) if self.type[0] == "v" else 1
        return width * (2 if re.match(r"FMA$|IDP", self.name) else 1)


def registers(operand: str) -> list[int]:
    return [int(number) for number in re.findall(r"\br(\d+)", operand)]


@dataclass
class Kernel:
    """The last shader that Mesa printed. Of two, that is the variant for launches without an offset."""

    code: list[Instruction]
    pushed: dict[int, Word]  # what u0, u1, ... hold
    argument_words: dict[int, int]  # where each argument that it uses lies in uniform buffer 0
    named_words: dict[str, int]  # and where those lie that the driver adds
    threads: int


def parse(output: str) -> Kernel:
    shaders = [text for text in output.split("shader: MESA_SHADER_KERNEL\n") if "spills:fills" in text]
    body, threads = re.match(r"(?s)(.*)\n[^\n]* (\d) threads[^\n]*spills:fills", shaders[-1]).groups()
    code = []
    for head, tail in re.findall(r"(?m)^ +([A-Z][\w.]*) ?(.*)", body[body.rindex("\n}") :]):
        name, *modifiers = head.split(".")
        code.append(Instruction(name, modifiers, tail.replace("^", "").replace(",", " ").split()))
    variables = re.findall(r"decl_var uniform .* (\S+) \((\d+), (\d+), \d+\)", body)
    arguments = {int(index): int(offset) // 4 for name, index, offset in variables if name[0] == "#"}
    words = {name: int(offset) // 4 for name, _, offset in variables if name[0] != "#"}
    return Kernel(code, pushed_words(body), arguments, words, int(threads))


def uniform_uses(body: str) -> tuple[list[Word], dict[str, list[Word]]]:
    """From Mesa's NIR: the words that it loads, in its order, and those that each instruction takes, by result."""
    lengths: Counter[Word] = Counter()
    held: dict[str, list[Word]] = {}
    uses: dict[str, list[Word]] = {}
    lines = re.findall(r"(?m)^ +(?:(\d+)(?:x(\d+))? +(%\d+) = |(?=@store))(\S+)(.*)", body)
    for bits, size, result, name, operands in lines:
        if place := name == "@load_ubo" and re.match(r" \(%\d+ \((0x\w+)\), %\d+ \((0x\w+)\)", operands):
            buffer, word = int(place[1], 16), int(place[2], 16) // 4
            held[result] = [(buffer, word + step) for step in range(math.ceil(int(bits) * int(size or 1) / 32))]
            lengths[buffer, word] = max(lengths[buffer, word], len(held[result]))
            continue
        words = []
        for source, part in re.findall(r"(%\d+)(?:\.([xyzw]))?", operands):
            words += held.get(source, [])["xyzw".index(part) :][:1] if part else held.get(source, [])
        words = words[name.endswith("_y") :][:1] if name.startswith("unpack_64_2x32_split") else words
        if re.match(r"mov|(un)?pack_64", name) and len(words) * 32 == int(bits) * int(size or 1):
            held[result] = words
        uses[result or f"store {len(uses)}"] = list(dict.fromkeys(words))
    starts = sorted(lengths, key=lambda start: (-start[0], start[1]))
    return [(buffer, word + step) for buffer, word in starts for step in range(lengths[buffer, word])], uses


def pushed_words(body: str) -> dict[int, Word]:
    """What each uniform register holds. Mesa does not print that, so it is inferred.

    An instruction keeps its result's number from NIR to Mali code, which pairs most registers with their words.
    The others follow Mesa's rule: words that one instruction takes together come first, then the rest, in order.
    """
    words, uses = uniform_uses(body)
    known: dict[int, Word] = {}
    matches = []
    for result, operands in re.findall(r"(?m)^ +%?(\d+) = [A-Z]\S* (.*)", body):
        slots = re.findall(r"\bu(\d\d?)\b(\[1\])?", operands)
        numbers = {2 * int(slot) + bool(upper) for slot, upper in slots}
        if numbers and len(numbers) == len(taken := uses.get(f"%{result}", [])):
            matches.append((numbers, taken))
    for numbers, taken in sorted(matches, key=lambda match: len(match[0])):
        known |= dict(
            zip(sorted(numbers - known.keys()), sorted(set(taken) - set(known.values()), key=words.index), strict=False)
        )
    together = {word for taken in uses.values() if len(taken) > 1 for word in taken}
    rest = sorted(Counter(words) - Counter(known.values()), key=lambda word: word not in together)
    return known | dict(zip((number for number in range(len(words)) if number not in known), rest, strict=False))


def combine(step: Instruction, first: Words, second: Words) -> Words:
    """The AND, OR or XOR that ends a shift or a comparison."""
    return first & second if "_AND" in step.name else first ^ second if "_XOR" in step.name else first | second


def shift(step: Instruction, value: Words, count: Words, other: Words) -> Words:
    value = value.view(np.int32) if "signed" in step.modifiers else value
    count = (count & 31).view(value.dtype)
    result = combine(step, (value << count if step.name[0] == "L" else value >> count).view(np.uint32), other)
    return ~result if "not_result" in step.modifiers else result


def comparison(step: Instruction, first: np.ndarray, second: np.ndarray, other: np.ndarray) -> np.ndarray:
    holds = combine(step, step.compare(first, second), other != 0)
    return (
        holds.astype(first.dtype)
        if "f1" in step.modifiers
        else (holds.astype(f"i{first.itemsize}") * (-1 if "m1" in step.modifiers else 1))
    )


def multiplex(step: Instruction, first: Words, second: Words, mask: Words) -> Words:
    if "bit" in step.modifiers:
        return first & mask | second & ~mask
    return np.where(mask.view(f"i{mask.itemsize}") < 0 if "neg" in step.modifiers else mask == 0, first, second)


def rounded(step: Instruction, value: Words) -> np.ndarray:
    modes = {"rtz": np.trunc, "rtn": np.floor, "rtp": np.ceil}
    return next((modes[word] for word in step.modifiers if word in modes), np.rint)(value.view(np.float32))


def to_integer(step: Instruction, value: Words) -> np.ndarray:
    limits = np.iinfo(np.int32 if step.name.endswith("S32") else np.uint32)
    return np.nan_to_num(rounded(step, value).astype(float)).clip(limits.min, limits.max).astype(limits.dtype)


# Floats are here because a division by a number that is no constant goes through them.
OPERATIONS = {
    r"MOV|[SU](8|16)_TO_[SU]32": lambda step, value: value,
    r"[IF]ADD(_IMM)?": lambda step, first, second: first + second,
    r"ISUB": lambda step, first, second: first - second,
    r"IMUL": lambda step, first, second: first * second,
    r"IABS": lambda step, value: np.abs(value),
    r"CLZ": lambda step, value: (32 - np.frexp(value.astype(float))[1]).astype(np.uint32),
    r"[LR]SHIFT_(AND|OR|XOR)": shift,
    r"[IF]CMP_(AND|OR)": comparison,
    r"CSEL": lambda step, first, second, then, otherwise: np.where(step.compare(first, second), then, otherwise),
    r"MUX": multiplex,
    r"FMA": lambda step, first, second, third: (first.astype(float) * second + third).astype(np.float32),
    r"FMAX": lambda step, first, second: np.maximum(first, second),
    r"FMIN": lambda step, first, second: np.minimum(first, second),
    r"FRCP": lambda step, value: 1 / value,
    r"FROUND": rounded,
    r"F32_TO_[SU]32": to_integer,
    r"S(8|16|32)_TO_F32": lambda step, value: value.view(np.int32).astype(np.float32),
    r"U(8|16|32)_TO_F32": lambda step, value: value.astype(np.float32),
}


def operation(step: Instruction) -> Callable | None:
    """What computes the instruction's result, or None."""
    if step.type not in TYPES or any(word.startswith(("saturate", "clamp")) for word in step.modifiers):
        return None
    if (step.type[0] == "v" and "SHIFT" in step.name) or "." in step.operands[0]:
        return None
    return next((function for names, function in OPERATIONS.items() if re.fullmatch(names, step.name)), None)


def leaves_loop(code: list[Instruction], at: int) -> bool:
    """Whether this branch decides, itself or by a `break` on one of its sides, how long a loop runs."""
    targets = {place: place + 1 + step.number("offset") for place, step in enumerate(code) if step.name == "BRANCHZ"}
    ends = [place for place, target in targets.items() if target <= at <= place]
    reach = targets[at]
    for place, target in targets.items():
        reach = max(reach, target) if at < place < reach else reach
    return bool(ends) and not at < reach <= min(ends)


def sample_groups(counts: list[int], wanted: int) -> np.ndarray:
    """Ids of work-groups, one row per axis: all, or some that are evenly spread along each axis."""
    if math.prod(counts) <= 2 * wanted:
        return np.indices(counts).reshape(3, -1)
    rng = np.random.default_rng(0)
    return np.array([rng.permutation((2 * np.arange(wanted) + 1) * count // (2 * wanted)) for count in counts])


@dataclass
class Counts:
    """What a launch does. Instructions and cycles count once per warp, operations and bytes once per work-item."""

    instructions: Counter[str] = field(default_factory=Counter)  # by unit
    cycles: Counter[str] = field(default_factory=Counter)  # of the memory and texture units
    operations: float = 0  # on data
    moved: float = 0  # bytes, by any kind of access
    stored: float = 0  # bytes written to buffers and images
    touched: float = 0  # bytes of the buffers that it reads or writes, each roughly once
    warps: int = 0
    groups: int = 0


class Sample:
    """Some of a launch's warps. Sets of lanes that hold data are Python integers, with a bit for each lane."""

    def __init__(self, kernel: Kernel, launch: dict) -> None:
        local, whole = ([*launch[key], 1, 1][:3] for key in ("local_size", "global_size"))
        groups = [math.ceil(size / side) for size, side in zip(whole, local, strict=False)]
        warps = math.ceil(math.prod(local) / WARP)
        chosen = sample_groups(groups, max(SAMPLE_WARPS // warps, 8))
        lane = np.tile(np.arange(warps * WARP), chosen.shape[1])
        inside = np.array([lane % local[0], lane // local[0] % local[1], lane // (local[0] * local[1])])
        self.registers = np.zeros((66, lane.size), np.uint32)
        self.registers[55:57] = inside[0] | inside[1] << 16, inside[2]
        self.registers[57:60] = group = chosen.repeat(warps * WARP, axis=1)
        self.registers[60:63] = group * np.array(local)[:, None] + inside
        self.code, self.uniforms = kernel.code, uniforms(kernel, launch["arguments"], local, groups)
        self.places = np.where(lane < math.prod(local), 0, ENDED)
        self.data, self.constants = [0] * 66, {}
        self.functions = [operation(step) if step.written else None for step in self.code]
        self.counts = Counts(warps=warps * math.prod(groups), groups=math.prod(groups))
        self.scale = math.prod(groups) / chosen.shape[1]
        self.buffers = {index for index, argument in enumerate(launch["arguments"], 1) if "bytes" in argument}
        self.accessed: Counter[int] = Counter()
        self.spans: dict[int, tuple[int, int]] = {}

    def run(self) -> Counts:
        place, waiting = self.select()
        for _ in range(MOST_STEPS):
            if place >= len(self.code):
                spans = {buffer: high - low for buffer, (low, high) in self.spans.items()}
                self.counts.touched = sum(min(size, spans[buffer]) for buffer, size in self.accessed.items())
                return self.counts
            step = self.code[place]
            self.counts.instructions[step.unit] += self.warps
            if step.name == "BRANCHZ":
                np.copyto(self.places, place + 1 + step.number("offset") * self.taken(place), where=self.on)
            else:
                self.execute(step, self.functions[place])
                if place + 1 < waiting and "end" not in step.modifiers:
                    place += 1
                    continue
                self.places[self.on] = ENDED if "end" in step.modifiers else place + 1
            place, waiting = self.select()
        raise Uncountable(f"it has not ended after {MOST_STEPS} instructions")

    def select(self) -> tuple[int, int]:
        """Turn on the lanes that are furthest behind. Return their address, and that at which others wait."""
        place = int(self.places.min())
        self.on = self.places == place
        self.mask = int.from_bytes(np.packbits(self.on).tobytes())
        self.items = self.mask.bit_count() * self.scale
        self.warps = int(np.count_nonzero(np.packbits(self.on).view(np.uint16))) * self.scale
        return place, int(self.places.min(where=~self.on, initial=len(self.code)))

    def taken(self, place: int) -> np.ndarray:
        """The lanes that jump. Where data decides, one lane of each warp does, so that both sides are paid for."""
        step = self.code[place]
        if not self.unknown(step.read):
            return (self.value(step.sources[0], step) == 0) == ("eq" in step.modifiers)
        if leaves_loop(self.code, place):
            raise Uncountable("a loop's length depends on what it reads from memory; give sizes as scalar arguments")
        return (self.on.reshape(-1, WARP).cumsum(axis=1) == 2).ravel() & self.on

    def unknown(self, numbers: list[int]) -> int:
        """The running lanes in which any of these registers holds data."""
        lanes = 0
        for number in numbers:
            lanes |= self.data[number]
        return lanes & self.mask

    def execute(self, step: Instruction, function: Callable | None) -> None:
        data = self.unknown(step.read)
        if data:
            self.counts.operations += step.operations * self.items
        if step.unit in ("memory", "texture"):
            self.access(step)
            data = self.mask
        elif step.name.startswith(("BRANCH", "JUMP")):
            raise Uncountable(f"it uses {step.name}")
        elif step.written and data != self.mask and not self.compute(step, function):
            data = self.mask
        for number in step.written:
            self.data[number] = self.data[number] & ~self.mask | data

    def compute(self, step: Instruction, function: Callable | None) -> bool:
        """Write the instruction's result, if it is one that can be computed."""
        values = [self.value(source, step) for source in step.sources]
        if step.name == "MKVEC" and step.type == "v2i16":
            result = values[0] & 0xFFFF | values[1] << 16
        elif step.name == "MKVEC" and step.type == "v2i8":
            result = values[0] & 0xFF | (values[1] & 0xFF) << 8 | values[2] << 16
        elif function:
            result = function(step, *(value.view(TYPES[step.type]) for value in values)).view(np.uint32)
        else:
            return False
        np.copyto(self.registers[step.written[0]], result, where=self.on)
        return True

    def value(self, operand: str, step: Instruction) -> Words:
        """An operand such as `r3.h1`, `u4`, `0x3020100.b2` or `r7.neg`."""
        base, *modifiers = operand.lstrip("#").split(".")
        value = self.registers[int(base[1:])] if base[0] == "r" and base[1:].isdigit() else self.constant(base)
        if not modifiers and step.name[1:].startswith(("8_TO", "16_TO")):
            modifiers = ["b0" if step.name[1] == "8" else "h0"]
        for modifier in modifiers:
            value = modified(value, modifier, step)
        return value

    def constant(self, name: str) -> Words:
        """A number or a uniform. The pointers to local and private memory are zero."""
        if name not in self.constants:
            if name[0] == "u" and int(name[1:]) not in self.uniforms:
                raise Uncountable("it reads a uniform that is none of its arguments; are they all in launches.json?")
            if not re.fullmatch(r"0x\w+|u\d+|\w+_local_pointer", name):
                raise Uncountable(f"it reads {name}")
            number = int(name, 16) if name[0] == "0" else self.uniforms[int(name[1:])] if name[0] == "u" else 0
            self.constants[name] = np.full(self.on.size, number, np.uint32)
        return self.constants[name]

    def access(self, step: Instruction) -> None:
        self.counts.moved += (int(step.type[1:]) // 8 if step.name in ("LOAD", "STORE") else 16) * self.items
        if step.unit == "texture":
            self.counts.cycles["texture"] += 2 * len(step.written or [0] * 4) * self.warps
        elif step.name in ("LOAD", "STORE"):
            self.load_or_store(step)
        else:
            self.counts.cycles["memory"] += (WARP if re.match("A", step.name) else 4) * self.warps
            self.counts.stored += 16 * self.items if re.match("A|ST_", step.name) else 0

    def load_or_store(self, step: Instruction) -> None:
        size, pointer = int(step.type[1:]) // 8, step.sources[-1].split(".")[0]
        high = re.sub(r"\d+$", lambda number: str(int(number[0]) + 1), pointer)
        if self.unknown(registers(pointer)):
            self.counts.cycles["memory"] += self.items
            self.counts.stored += size * self.items if step.name == "STORE" else 0
            return
        start = self.value(pointer, step).view(np.int32) + step.number("offset")
        self.counts.cycles["memory"] += access_cycles(start, size, self.on) * self.scale
        buffer = 0 if self.unknown(registers(high)) else int(self.value(high, step)[self.on.argmax()])
        if buffer:  # local and private memory have none
            if buffer not in self.buffers:
                raise Uncountable("it computes an address outside its buffers")
            self.counts.stored += size * self.items if step.name == "STORE" else 0
            self.accessed[buffer] += size * self.items
            low, end = self.spans.get(buffer, (ENDED, -ENDED))
            self.spans[buffer] = min(low, int(start[self.on].min())), max(end, int(start[self.on].max()) + size)


def access_cycles(start: np.ndarray, size: int, on: np.ndarray) -> float:
    """What it costs all the warps to move `size` bytes at each running lane's address."""
    ends = [start] if (start % LINE).max() + size <= LINE else [start, start + size - 1]
    lines = np.sort(np.hstack([np.where(on, end // LINE, -ENDED).reshape(-1, WARP) for end in ends]))
    distinct = (lines[:, 1:] != lines[:, :-1]).sum(axis=1) + (lines[:, 0] != -ENDED)
    return float(np.maximum(distinct, on.reshape(-1, WARP).sum(axis=1) * size / LINE).sum())


def modified(value: Words, modifier: str, step: Instruction) -> Words:
    """The value with its sign changed, its bits flipped, or some of its bytes (`b`) or halves (`h`) picked."""
    if modifier in ("not", "neg", "abs"):
        return ~value if modifier == "not" else value ^ 0x80000000 if modifier == "neg" else value & 0x7FFFFFFF
    if not re.fullmatch(r"[bh]\d+", modifier):
        return value
    signed = "s" in step.type or step.name[0] == "S"
    kind = "f2" if step.type == "f32" else ("i" if signed else "u") + ("1" if modifier[0] == "b" else "2")
    parts = value.view(kind).reshape(value.size, -1)
    if step.type[:2] == "v2" and step.name != "MKVEC":
        picked = parts[:, [int(modifier[1]), int(modifier[-1])]]
        return picked.astype(np.uint16, order="C").view(np.uint32).ravel()
    return parts[:, int(modifier[1])].astype(kind[0] + "4").view(np.uint32)


def uniforms(kernel: Kernel, arguments: list[dict], local: list[int], groups: list[int]) -> dict[int, int]:
    """The values of u0, u1, ... The n-th argument, if it is a buffer, starts at the address n << 32."""
    words = {(1, axis): side for axis, side in enumerate(local)}
    for index, argument in enumerate(arguments):
        if (word := kernel.argument_words.get(index)) is not None:
            values = [argument["bits"] % 2**32] if "bits" in argument else [0, index + 1]
            words |= {(0, word + step): value for step, value in enumerate(values)}
    added = {"num_workgroups": groups, "base_global_invocation_id": [0] * 6, "base_workgroup_id": [0] * 6}
    added["global_size"] = [word for side, number in zip(local, groups, strict=False) for word in (side * number, 0)]
    for name, start in kernel.named_words.items():
        values = [0, 0] if name.startswith("constant") else added.get(name, [])
        words |= {(0, start + step): value for step, value in enumerate(values)}
    return {number: words[word] for number, word in kernel.pushed.items() if word in words}


def count(kernel: Kernel, launch: dict) -> Counts:
    with np.errstate(all="ignore"):
        return Sample(kernel, launch).run()
