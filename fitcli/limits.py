"""Sizes past which fitcli refuses or changes method. docs/input.md lists them for users."""

LINE_BYTES = 16 << 20
HEAD_LINES = 1_000  # in which the table must start
COLUMNS = 100_000
TERMS = 100_000
DIRECT_TERMS = 3_000
POWER = 50
SPLINE_DF = 50
INTERACTION_FACTORS = 10  # crossing k variables makes 2ᵏ terms, and centring them takes 3ᵏ steps
LEVELS = 3_000
GROUPS = 1_000_000
SUMMARY_CELLS = 100_000_000
SWEEP_POINTS = 2_000_000
CANDIDATES = 1_000
MAGNITUDE = 1e140  # squares, with the low half of a double-double, must stay inside a double's range
MEMORY_MB = 256
PASSES = 100  # over the rows, for errors whose sums don't fit in memory at once
WRITTEN_OUT_ROWS = 100_000_000  # for a fit that must repeat each row as --frequency says
EXPRESSION_SIZE = 300  # numbers, names and operations in one expression
EXPRESSION_DEPTH = 30  # brackets, signs and powers inside each other
CLASSES = 100
CLASS_PARAMETERS = 2_000  # of a multinomial model; each of Newton's steps takes their cube
