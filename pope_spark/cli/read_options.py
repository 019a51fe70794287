"""The flags that say how to read annotations: one for each field of `ReadOptions`."""

from pope_spark.annotations.source import INPUT_FORMATS
from pope_spark.cli.command import Option

READ_OPTIONS = (
    Option("input-table", "a catalog table to read in the place of --input", metavar="NAME"),
    Option("input-format", "the input's format (default: told from the content)", choices=INPUT_FORMATS),
    Option("where", "keep only the rows of a table that match this condition", metavar="SQL"),
    Option("image-column", "a table's column of image ids (default: image)", metavar="NAME"),
    Option("objects-column", "a table's column of names or lists of names (default: objects)", metavar="NAME"),
    Option("absent-column", "a table's column of verified absences (default: absent, if there)", metavar="NAME"),
    Option("categories", "the class list for Open Images, detection results or YOLO labels", "path", "FILE"),
    Option("min-score", "a detection with at least this score is a present object", "float"),
    Option("unsure-score", "a detection from here to --min-score is never asked about (default: half of it)", "float"),
    Option("min-area", "never ask about an object whose every instance covers less of the picture (0 to 1)", "float"),
    Option("keep-difficult", "also ask about the objects that Pascal VOC marks as difficult", "switch"),
    Option("max-record-bytes", "the longest JSON line or CSV record (default: 16777216)", "int"),
)
