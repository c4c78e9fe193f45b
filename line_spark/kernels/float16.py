"""LLVM code that converts between float32 and the bits of float16, for one value or a vector.

Without the F16C instructions, LLVM would call a library that numba does not link, and the process
would crash. Some virtual x86 machines hide them, so there it is done with integers.
"""

import platform
from typing import Any

from llvmlite import binding, ir
from numba import config

_EXTRA_BITS = 13  # of a float32's mantissa
_REBIAS = (127 - 15) << 23
_INFINITY, _HALF_INFINITY, _HALF_NAN = 0x7F800000, 0x7C00, 0x7E00
_LEAST_NORMAL, _TOO_LARGE, _ONE_HALF = 0x38800000, 0x47800000, 0x3F000000  # 2^-14, 2^16 and 0.5


def compiles_with(feature: str) -> bool:
    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = binding.get_host_cpu_features().flatten() if chosen is None else chosen
    return f"+{feature}" in features.split(",")


def _has_instructions() -> bool:
    return platform.machine().lower() in ("aarch64", "arm64") or compiles_with("f16c")


def _like(value: Any, element: Any) -> Any:
    """The type with this element and the value's number of lanes."""
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if is_vector else element


def widen(builder: Any, bits: Any) -> Any:
    floats, words = _like(bits, ir.FloatType()), _like(bits, ir.IntType(32))
    if _has_instructions():
        return builder.fpext(builder.bitcast(bits, _like(bits, ir.HalfType())), floats)
    word = builder.zext(bits, words)
    sign = builder.shl(builder.and_(word, words(0x8000)), words(16))
    size = builder.and_(word, words(0x7FFF))
    shifted = builder.shl(size, words(_EXTRA_BITS))
    finite = builder.bitcast(
        builder.fmul(builder.bitcast(shifted, floats), floats(2.0**112)), words
    )
    is_finite = builder.icmp_unsigned("<", size, words(_HALF_INFINITY))
    result = builder.select(is_finite, finite, builder.or_(shifted, words(_INFINITY)))
    return builder.bitcast(builder.or_(result, sign), floats)


def narrow(builder: Any, value: Any) -> Any:
    """To the nearest, and to even in a tie."""
    shorts, words = _like(value, ir.IntType(16)), _like(value, ir.IntType(32))
    if _has_instructions():
        return builder.bitcast(builder.fptrunc(value, _like(value, ir.HalfType())), shorts)
    word = builder.bitcast(value, words)
    sign = builder.and_(builder.lshr(word, words(16)), words(0x8000))
    size = builder.and_(word, words(0x7FFFFFFF))
    is_odd = builder.and_(builder.lshr(size, words(_EXTRA_BITS)), words(1))
    rounded = builder.add(builder.sub(size, words(_REBIAS - 0xFFF)), is_odd)
    result = builder.lshr(rounded, words(_EXTRA_BITS))
    # Beside 0.5, a float32's last place is that of the smallest float16.
    aligned = builder.fadd(builder.bitcast(size, value.type), value.type(0.5))
    subnormal = builder.sub(builder.bitcast(aligned, words), words(_ONE_HALF))
    for comparison, bound, then in [
        ("<", _LEAST_NORMAL, subnormal),
        (">=", _TOO_LARGE, words(_HALF_INFINITY)),
        (">", _INFINITY, words(_HALF_NAN)),
    ]:
        result = builder.select(builder.icmp_unsigned(comparison, size, words(bound)), then, result)
    return builder.trunc(builder.or_(result, sign), shorts)
