"""Quantised EXP and GELU, and int16 RSQRT, whose kernels look up a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.functions import Exp
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Step
from acl_explore.core.recipes.steps import Narrow
from acl_explore.operators.unary import compute_erfc
from acl_explore.runtimes.litert import ARM64, REFERENCE
from acl_explore.runtimes.litert.activations import build_populated_table
from acl_explore.runtimes.litert.int16_activations import Int16LookUp, tabulate_function
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, register_model
from acl_explore.runtimes.litert.unary import read_non_negative
from acl_kernels import libm
from acl_kernels.arithmetic import Value

_LIBM_ERROR = 2.0**-22  # bounds the relative error of a C library's erfcf and tanhf


@dataclass(frozen=True, eq=False)
class Gelu(Step):
    """LiteRT's float32 formula, for a table. `error` is added to the C library's function."""

    approximate: bool
    error: float = 0
    label = "gelu"

    def apply(self, x: Value) -> Value:
        half = np.float32(0.5) * x
        if not self.approximate:
            gate = compute_erfc(x * np.float32(-(0.5**0.5))) * (1 + self.error)
            return half * gate.astype(np.float32)
        cubic = x + np.float32(0.044715) * x * x * x
        argument = (np.float32(np.sqrt(2 / np.pi)) * cubic).astype(np.float64)
        tanh = np.tanh(argument * (1 + self.error)) * (1 + self.error / 2)
        return half * (1 + np.clip(tanh, -1, 1).astype(np.float32))

    def show(self, x: str) -> str:
        return f"{x} × Φ({x})" + ", by tanh" * self.approximate


def _build_int16_table(
    case: Case, function: Callable[[np.ndarray], Any], read: Read, is_fused: bool
) -> Recipe:
    x, formula = case.inputs["x"], "linear interpolation in a table of 513"
    if case.output.offset:
        raise NotModelled(f"LiteRT's {case.op} is not modelled for an int16 output with an offset")
    if not np.abs(function(x.type.to_real([-32768, 32767]).astype(np.float32))).max() < 2**100:
        raise NotModelled(f"the table of {case.op} overflows at x's scale, {x.scale:g}")
    table = tabulate_function(function, x.scale, x.offset, case.output.scale, np.float32, is_fused)
    steps = Int16LookUp(read, table, formula, name=case.op), Narrow(np.int16)
    return Recipe(steps, case.shape, "LUTPopulate")


def build_int16_rsqrt(case: Case, is_fused: bool) -> Recipe:
    maximum = np.float32(32767) * np.float32(case.output.scale)
    return _build_int16_table(
        case, lambda x: np.where(x > 0, 1 / np.sqrt(x), maximum), read_non_negative(case), is_fused
    )


def build_exp(case: Case, is_fused: bool) -> Recipe:
    if case.output.dtype.bits == 16:
        return _build_int16_table(case, libm.expf, Read("x"), is_fused)
    if not np.exp(case.inputs["x"].type.to_real(127)) / case.output.scale < 2**30:
        raise NotModelled("the table of exp overflows an int32, whose conversion is undefined")
    return build_populated_table(case, (Exp(),))


def build_gelu(case: Case, is_fused: bool) -> Recipe:
    """The table calls the C library. If its error can change a code, that is bounded."""
    dtype = case.output.dtype
    functions = [Gelu(case.attrs["approximate"], error) for error in (0, -_LIBM_ERROR, _LIBM_ERROR)]
    recipes = [
        _build_int16_table(case, f.apply, Read("x"), is_fused)
        if dtype.bits == 16
        else build_populated_table(case, (f,))
        for f in functions
    ]
    codes = np.arange(2**dtype.bits).astype(dtype.storage)
    tables = [
        replace(recipe, shape=codes.shape).evaluate_at({"x": codes}, np.arange(codes.size))
        for recipe in recipes
    ]
    spread = np.ptp(np.array(tables, np.int32), axis=0)
    if not spread.any():
        return recipes[0]
    return replace(recipes[0], bound=lambda inputs: spread[inputs["x"]])


for _runtime, _is_fused in (REFERENCE, False), (ARM64, True):  # GCC fuses multiply-adds on arm64
    register_model(_runtime, Scheme.INT16, "rsqrt")(partial(build_int16_rsqrt, is_fused=_is_fused))
    register_model(_runtime, QUANTIZED, "exp")(partial(build_exp, is_fused=_is_fused))
    register_model(_runtime, QUANTIZED, "gelu")(partial(build_gelu, is_fused=_is_fused))
