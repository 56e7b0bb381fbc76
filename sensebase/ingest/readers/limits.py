"""Bounds on input, far above real use, so that a wrong file is refused at once."""

LINE_CHARACTERS = 10_000_000
SENTENCE_CHARACTERS = 100_000
UNPACKED_BYTES = 50 * 10**9
# Text shrinks about fivefold, and the most repetitive XML some fiftyfold.
UNPACKED_RATIO = 500
UNPACKED_BYTES_AT_ANY_RATIO = 100 * 10**6
ARCHIVE_MEMBERS = 1_000_000
ARCHIVE_DEPTH = 3
