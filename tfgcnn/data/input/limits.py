"""The largest inputs that are read. Each is set above real use, and stops a runaway file early."""

FIELD_CHARACTERS = 1 << 24
LINE_CHARACTERS = 1 << 26
JSON_DEPTH = 64
COLUMNS = 1 << 14  # As in Excel.
KEY_CHARACTERS = 1000  # Of a dotted path to the rows.
# These are held in memory whole.
JSON_OBJECT_CHARACTERS = 1 << 26
YAML_CHARACTERS = 1 << 23
LABELS = 100_000
# A compressed file may unpack to the larger of these. Text shrinks about 3 to 10 times.
UNPACKED_BYTES = 1 << 28
UNPACKED_RATIO = 200

# A file's layout is judged by this much of its start.
SAMPLE_ROWS = 1000
SAMPLE_CHARACTERS = 1 << 21
