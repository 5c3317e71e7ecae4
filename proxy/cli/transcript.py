"""Shows a turn in the terminal as it happens."""

from rich.text import Text

from proxy.cli.terminal import brief, out, plain


class Transcript:
    def __init__(self) -> None:
        self._is_mid_line = False

    def text(self, piece: str) -> None:
        if not self._is_mid_line:
            if not (piece := piece.lstrip()):
                return
            out.print("model> ", style="bold magenta", end="")
        self._is_mid_line = True
        out.print(plain(piece), end="", soft_wrap=True)

    def call(self, name: str, arguments: str, runner: str) -> None:
        self._line(
            plain(f"  → {name}", "cyan"), plain(brief(arguments)), plain(f"run by {runner}", "dim")
        )

    def result(self, name: str, output: str, *, failed: bool = False) -> None:
        self._line(plain(f"  ← {name}", "red" if failed else "green"), plain(brief(output), "dim"))

    def end_line(self) -> None:
        if self._is_mid_line:
            out.print()
        self._is_mid_line = False

    def _line(self, *parts: Text) -> None:
        self.end_line()
        out.print(*parts, soft_wrap=True)
