"""The sizes past which data is refused at once, rather than left to exhaust memory."""

MAX_FEATURES = 1 << 22
MAX_FILE_COLUMNS = 100_000
MAX_CATEGORIES = 1_000_000
MAX_CLASSES = 1_000
MAX_DENSIFIED_CELLS = 1 << 28
MAX_LINE_BYTES = 16 << 20
# A compressed file may always grow to this size, and beyond it to this multiple of its own.
FREE_DECOMPRESSED_BYTES = 256 << 20
MAX_COMPRESSION_RATIO = 200
