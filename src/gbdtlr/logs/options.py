"""How text files are written. Importing this is cheap, since the command line's help is made from it."""

import codecs
from dataclasses import dataclass

from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.options import option


@dataclass(frozen=True)
class ReadOptions:
    """What is left as None is worked out from each file."""

    encoding: str = option("NAME", "The encoding of text files.", "utf-8")
    separator: str | None = option("CHAR", "What parts the cells. Default: worked out from each file.")
    header: bool | None = option("", "Whether text files name their columns. Default: worked out.")
    skip_rows: int = option("N", "Lines to skip above the header.", 0)
    decimal: str | None = option("CHAR", "The decimal mark, . or , where it is ambiguous.")

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise GbdtlrError(f"`--encoding {quoted(self.encoding)}` is not a known text encoding.") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name.removesuffix("-sig"))
        mark = {"tab": "\t", "\\t": "\t", "space": " ", "\\x01": "\x01"}.get(
            self.separator or "", self.separator
        )
        object.__setattr__(self, "separator", mark)
        if mark is not None and (not 0 < len(mark) < 4 or not mark.isascii() or set(mark) & set('"\r\n\0')):
            raise GbdtlrError(
                f"`--separator` takes up to three ASCII characters, or 'tab', not {quoted(mark)}."
            )
        if self.decimal not in (None, ".", ","):
            raise GbdtlrError(f"`--decimal` takes '.' or ',', not {quoted(self.decimal)}.")
        if self.skip_rows < 0:
            raise GbdtlrError("`--skip-rows` cannot be negative.")
