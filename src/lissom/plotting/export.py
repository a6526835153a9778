"""A figure as the bytes of a picture file."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 130


def picture_bytes(draw: Callable[[], "Figure"], file_format: str = "png") -> bytes:
    """No window opens, and no figure stays open, even if drawing fails."""
    import matplotlib.pyplot as plt

    open_before, picture = set(plt.get_fignums()), io.BytesIO()
    with plt.ioff():
        try:
            draw().savefig(picture, format=file_format, dpi=DPI)
        finally:
            for number in set(plt.get_fignums()) - open_before:
                plt.close(number)
    return picture.getvalue()
