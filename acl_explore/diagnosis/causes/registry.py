"""Every cause, in search order: those that are quick to generate and score come first."""

from acl_explore.diagnosis.causes import (
    accumulator,
    activation,
    bias,
    broadcast,
    capture,
    convention,
    corruption,
    indexing,
    layout,
    loop,
    offset,
    overflow,
    padding,
    parameter,
    precision,
    rounding,
    scale,
    signedness,
    tail,
    tiling,
)

CAUSES = {
    cause.name: cause
    for cause in (
        capture.CAUSE,
        precision.CAUSE,
        rounding.CAUSE,
        convention.CAUSE,
        activation.CAUSE,
        broadcast.CAUSE,
        bias.CAUSE,
        offset.CAUSE,
        signedness.CAUSE,
        scale.CAUSE,
        tail.CAUSE,
        padding.CAUSE,
        layout.CAUSE,
        overflow.CAUSE,
        parameter.CAUSE,
        loop.CAUSE,
        accumulator.CAUSE,
        indexing.CAUSE,
        corruption.CAUSE,
        tiling.CAUSE,
    )
}
