"""How a run breaks, as opposed to being given bad input."""

from __future__ import annotations

from boostgate.errors import BoostgateError
from boostgate.support.urls import without_password


class RunError(BoostgateError):
    """A model, the database or the tracking server failed, so the run has no usable end."""

    exit_code = 4


def one_line(error: BaseException | str, limit: int = 600) -> str:
    """An error's text as it may be printed and stored: one short line, without passwords."""
    text = " ".join(without_password(str(error)).replace("\0", " ").split()) or type(error).__name__
    text = text.encode(errors="replace").decode()
    # MLflow puts the cause last, after a dump of the data.
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"


class OutputError(BoostgateError):
    """A model's output can't be scored. `row` counts within the batch."""

    exit_code = 4

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row
