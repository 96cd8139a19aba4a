"""Parsers for dumped tensors. The entry points are in `reader`."""
