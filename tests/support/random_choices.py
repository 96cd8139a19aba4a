"""What the case generators share."""

QUANTIZED_DTYPES = ("QASYMM8", "QASYMM8_SIGNED")
STORAGE_TYPES = {
    "U8": "u1", "S8": "i1", "U16": "u2", "S16": "i2", "U32": "u4", "S32": "i4",
    "F16": "f2", "F32": "f4", "QASYMM8": "u1", "QASYMM8_SIGNED": "i1", "QSYMM8": "i1",
    "QSYMM8_PER_CHANNEL": "i1", "QSYMM16": "i2", "QASYMM16": "u2",
}  # fmt: skip


def choose_option(rng, *options):
    """Return one of `options`, which keeps its Python type. Repeat one to raise its weight."""
    return options[rng.integers(len(options))]
