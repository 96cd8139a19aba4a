"""Registers the .tflite format."""

from acl_explore.networks.formats import ModelFormat
from acl_explore.networks.tflite.exporter import export_graph
from acl_explore.networks.tflite.importer import FORMAT_NAME, import_graph
from acl_explore.networks.tflite.reader import MAX_FILE_BYTES, has_identifier

FORMAT = ModelFormat(
    FORMAT_NAME,
    ".tflite",
    MAX_FILE_BYTES,
    has_identifier,
    lambda content, directory: import_graph(content),
    export_graph,
)
