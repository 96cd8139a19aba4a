"""The Okabe-Ito colour-blind-safe palette, and colormaps for light and dark themes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

BLUE, SKY, GREEN = "#1f83c4", "#56b4e9", "#009e73"
ORANGE, RED, PINK, YELLOW = "#e69f00", "#d55e00", "#cc79a7", "#f0e442"
SERIES_COLOURS = BLUE, ORANGE, GREEN, PINK, SKY, RED

FOREGROUND = "currentColor"  # the theme's text colour
GREY = "#8a8a8a"
TRANSLUCENT_GREY = "#8a8a8a26"


def parse_rgba(colour: str) -> np.ndarray:
    """Convert "#rrggbb" or "#rrggbbaa" to four uint8 components."""
    return np.frombuffer(bytes.fromhex(colour[1:].ljust(8, "f")), np.uint8)


def apply_opacity(colour: str, opacity: float) -> str:
    return f"{colour[:7]}{round(255 * opacity):02x}"


@dataclass(frozen=True)
class Colormap:
    """Maps [`low`, `high`] to colours. Each pair in `colours` is one equally wide gradient."""

    low: float
    high: float
    colours: tuple[str, ...] = ("#000000", "#ffffff")
    unit: str = ""

    @classmethod
    def create_diverging(cls, limit: float, unit: str = "") -> Colormap:
        """Return blue at -`limit`, transparent at zero and red at `limit`."""
        return cls(-limit, limit, (BLUE, apply_opacity(BLUE, 0), apply_opacity(RED, 0), RED), unit)

    def normalize_values(self, values: np.ndarray) -> np.ndarray:
        """Scale `values` to uint8: 0 at `low`, 255 at `high` and for NaN."""
        if values.dtype == np.uint8 and (self.low, self.high) == (0, 255):
            return values
        with np.errstate(all="ignore"):
            levels = np.subtract(values, self.low, dtype=np.float64)
            levels *= 255 / ((self.high - self.low) or 1)
            return np.fmax(np.fmin(levels + 0.5, 255), 0).astype(np.uint8)

    def map_to_rgba(self, values: np.ndarray) -> np.ndarray:
        return _build_lookup_table(self.colours).take(self.normalize_values(values), axis=0)


@lru_cache(16)
def _build_lookup_table(colours: tuple[str, ...]) -> np.ndarray:
    pairs = np.array([parse_rgba(colour) for colour in colours]).reshape(-1, 2, 4)
    gradients = [np.linspace(start, end, 256 // len(pairs)) for start, end in pairs]
    return np.concatenate(gradients).round().astype(np.uint8)
