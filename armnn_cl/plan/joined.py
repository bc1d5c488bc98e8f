"""The layout of the tables through which the one kernel of a joined plan finds its launches (`cpu/sequence.mako`).

PoCL's threads sleep between launches, and waking them takes as long as a small layer. In that kernel they stay awake,
and meet after each launch on a counter. It takes the host's addresses and relies on the processor's memory model, so
it is never used on a GPU.
"""

CACHE_LINE = 64
# A launch has a row of 64-bit words: these four, and then an address or a scalar's bits for each parameter.
KERNEL, ITEMS, PART, LINE = range(4)
HEADER = 4
ARRIVED, WORKED = 1, 2  # the 64-bit words of a worker's counter where it notes when it began, and ended its last part
